# SPDX-License-Identifier: MPL-2.0
"""`python -m gstcuda` is the `gstcuda` command."""

import sys

from gstcuda_cli import main

sys.exit(main())
