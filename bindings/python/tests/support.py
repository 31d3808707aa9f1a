# SPDX-License-Identifier: MPL-2.0
"""What several of the test files need."""

import ctypes
import os
import random
import subprocess
import sys
import textwrap
from pathlib import Path

import gstcuda
import numpy as np
import pytest
from driver import Imported, call

ROOT = Path(__file__).parents[3]
CLIP = ROOT / "tests/data/bigbuckbunny.mp4"
EFFORT = int(os.environ.get("TEST_EFFORT", "1"))
# Seconds, after which a wait has hung.
PATIENCE = 60


def source(pixels, width=6, height=4):
    return f"appsrc caps=video/x-raw,format={pixels},width={width},height={height},framerate=25/1"


def noise(size):
    return random.Random(size).randbytes(size)


def read(exporter, stream):
    return Imported(exporter, stream).queue_copy()()


def through(description, *planes, **options):
    with gstcuda.Pipeline(description) as pipeline:
        pipeline.push(*planes, **options)
        return pipeline.pull(timeout=PATIENCE)


class Heap(ctypes.Structure):
    """glibc's `mallinfo2`. The resident size would also count what its arenas keep free."""

    _fields_ = (("before", ctypes.c_size_t * 4), ("mapped", ctypes.c_size_t), ("between", ctypes.c_size_t * 2))
    _fields_ += (("used", ctypes.c_size_t), ("after", ctypes.c_size_t * 2))


def usage():
    """Bytes on the device and in the heap, threads and descriptors."""
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
    heap = ctypes.CFUNCTYPE(Heap)(("mallinfo2", ctypes.CDLL(None)))()
    counts = (len(os.listdir(f"/proc/self/{kind}")) for kind in ("task", "fd"))
    return np.array([total.value - free.value, heap.used + heap.mapped, *counts])


def require(*elements):
    """Skips the test unless one of the elements is installed."""
    for element in elements:
        try:
            return gstcuda.Pipeline(f"{element} name=needed needed. ! fakesink").close()
        except gstcuda.Error:
            return None
        except ValueError:
            pass
    return pytest.skip(f"{' or '.join(elements)} is not installed")


def run(script, **environment):
    command = [sys.executable, "-c", textwrap.dedent(script)]
    environment = {**os.environ, "G_DEBUG": "fatal-warnings", **environment}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()
