# SPDX-License-Identifier: MPL-2.0
"""What the NVIDIA driver says of itself and its cards, with no need for GStreamer."""

from __future__ import annotations

import ctypes
import os
import re
from pathlib import Path
from typing import NamedTuple

OLDEST_CUDA = 11020
NO_DEVICE = 100
COMPUTE_CAPABILITY = (75, 76)
CONTAINER = "Start a container with `--gpus all -e NVIDIA_DRIVER_CAPABILITIES=compute,video,utility`."


class Missing(Exception):
    """What is wrong, and what to do."""


class Card(NamedTuple):
    name: str
    capability: str
    memory: int


class Driver:
    def __init__(self) -> None:
        try:
            self._cuda = ctypes.CDLL("libcuda.so.1")
        except OSError:
            raise Missing("not found (libcuda.so.1)", f"Install the NVIDIA driver. {CONTAINER}") from None
        cuda = self._number("cuDriverGetVersion")
        try:
            release = re.findall(r"\d+\.\d+[.\d]*", Path("/proc/driver/nvidia/version").read_text())[:1]
        except OSError:
            release = []
        self.description = ", ".join([*release, f"CUDA {cuda // 1000}.{cuda % 1000 // 10}"])
        if cuda < OLDEST_CUDA:
            raise Missing(f"{self.description}, which is too old", "Update the driver to release 460 or later.")

    def _call(self, function: str, *arguments: object) -> None:
        code = getattr(self._cuda, function)(*arguments)
        if code == NO_DEVICE:
            if (visible := os.getenv("CUDA_VISIBLE_DEVICES")) is not None:
                raise Missing("none", f"CUDA_VISIBLE_DEVICES is {visible!r}. Correct it or unset it.")
            raise Missing("none", f"See whether `nvidia-smi` lists a card. {CONTAINER}")
        if code:
            name = ctypes.c_char_p()
            self._cuda.cuGetErrorName(code, ctypes.byref(name))
            raise Missing(
                f"{function} failed: {name.value.decode() if name.value else code}",
                "See whether `nvidia-smi` works. After an update of the driver, restart the machine.",
            )

    def _number(self, function: str, *arguments: int) -> int:
        number = ctypes.c_int()
        self._call(function, ctypes.byref(number), *arguments)
        return number.value

    def cards(self) -> list[Card]:
        self._call("cuInit", 0)
        return [self._card(self._number("cuDeviceGet", index)) for index in range(self._number("cuDeviceGetCount"))]

    def _card(self, device: int) -> Card:
        name, memory = ctypes.create_string_buffer(256), ctypes.c_size_t()
        self._call("cuDeviceGetName", name, len(name), device)
        self._call("cuDeviceTotalMem_v2", ctypes.byref(memory), device)
        capability = (self._number("cuDeviceGetAttribute", part, device) for part in COMPUTE_CAPABILITY)
        return Card(name.value.decode(errors="replace"), ".".join(map(str, capability)), memory.value)


def has_library(name: str) -> bool:
    try:
        ctypes.CDLL(name)
    except OSError:
        return False
    return True
