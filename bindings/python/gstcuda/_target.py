# SPDX-License-Identifier: MPL-2.0
"""What decoded frames are converted to."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass

from . import _native

MAX_SIDE = 16384
# The `channel-order` and the `layout` of cudatensor.
_FORMATS = {
    "RGB": ("rgb", "nhwc"),
    "BGR": ("bgr", "nhwc"),
    "RGBP": ("rgb", "nchw"),
    "BGRP": ("bgr", "nchw"),
    "GRAY8": ("gray", "nchw"),
}
_TYPES = ("uint8", "float16", "bfloat16", "float32")


def positive(name: str, value: int, most: int | None = None) -> int:
    value = operator.index(value)
    if value < 1 or (most is not None and value > most):
        raise ValueError(f"{name} is {value}, but it must be {f'from 1 to {most}' if most else 'at least 1'}")
    return value


def type_name(dtype: object) -> str:
    """Of a name, or of NumPy's or PyTorch's type."""
    name = str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")
    if name not in _TYPES:
        raise ValueError(f"dtype is {name}, but it must be one of {', '.join(_TYPES)}")
    return name


def format_name(name: str) -> str:
    if name not in _FORMATS:
        raise ValueError(f"format is {name!r}, but it must be one of {', '.join(_FORMATS)}")
    return name


@dataclass(frozen=True)
class Target:
    device: int
    width: int
    height: int
    format: str = "RGB"
    dtype: str = "uint8"
    mean: Sequence[float] = (0, 0, 0)
    std: Sequence[float] = (1, 1, 1)

    def begin(self, slots: int) -> _native.Batch:
        order, layout = _FORMATS[self.format]
        properties = {"width": self.width, "height": self.height, "data-type": self.dtype}
        properties |= {"channel-order": order, "layout": layout}
        for name, numbers in ("mean", self.mean), ("std", self.std):
            properties[name] = "<" + ",".join(f"(double){float(number)!r}" for number in numbers) + ">"
        return _native.Batch(self.device, slots, [(name, str(value)) for name, value in properties.items()])

    def finish(self, batch: _native.Batch, outer: tuple[int, ...], pts: int | None = None) -> _native.Sample:
        """`outer` are the dimensions that count its slots. One frame of bytes is video, and the rest are tensors."""
        fields = f"(memory:CUDAMemory),format={self.format},width={self.width},height={self.height}"
        if not outer and self.dtype == "uint8":
            colours = "1:4:7:1" if self.format == "GRAY8" else "sRGB"
            return batch.finish(f"video/x-raw{fields},colorimetry=(string){colours},pixel-aspect-ratio=1/1", pts)
        (order, layout), sides = _FORMATS[self.format], (self.height, self.width)
        slot = sides if order == "gray" else (*sides, 3) if layout == "nhwc" else (3, *sides)
        dims = ",".join(map(str, (*outer, *slot)))
        return batch.finish(f"tensor/strided{fields},type={self.dtype},dims-order=row-major,dims=<{dims}>", pts)
