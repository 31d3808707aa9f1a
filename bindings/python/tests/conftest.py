# SPDX-License-Identifier: MPL-2.0
import pytest
from driver import Stream


@pytest.fixture
def stream():
    return Stream()
