# SPDX-License-Identifier: MPL-2.0
"""Builds the wheels and the Debian packages."""

import argparse
import os
from pathlib import Path

import plugin

import runtime
from target import DEBIAN_NAMES, ROOT, Target

BUILDERS = {"deb": plugin.deb, "wheel": plugin.wheel, "runtime": runtime.build}

parser = argparse.ArgumentParser(prog="tools/package", description=__doc__)
parser.add_argument("--arch", choices=DEBIAN_NAMES, action="append", help="by default, both")
parser.add_argument("--only", choices=BUILDERS, action="append", help="by default, all three")
parser.add_argument("--out", type=Path, default=ROOT / "dist", help="by default, dist")
parser.add_argument(
    "--unoptimised", action="store_true", help="for checks: quick to build, slow to run, and not portable"
)
arguments = parser.parse_args()

arguments.out.mkdir(parents=True, exist_ok=True)
for arch in arguments.arch or DEBIAN_NAMES:
    target = Target(arch, Path(os.environ["PACKAGE_WORK"]), optimise=not arguments.unoptimised)
    for kind in arguments.only or BUILDERS:
        file = BUILDERS[kind](target, arguments.out.resolve())
        print(f"{file}: {file.stat().st_size / 1e6:.1f} MB", flush=True)
