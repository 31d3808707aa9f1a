# SPDX-License-Identifier: MPL-2.0
"""Frames, boxes and slots as NumPy arrays. NumPy is imported by the first call that needs it."""

from __future__ import annotations

import importlib
import math
from typing import Any

from . import _native

# The records that `region.rs` and `slot.rs` write.
_BOX = [("box", "f4", 4), ("score", "f8"), ("track", "i8")]
_GEOMETRY = [
    ("pts", "i8"),
    ("running_time", "i8"),
    ("picture", "i4", 4),
    ("source", "i4", 4),
    ("direction", "i4"),
    ("pad", "i4"),
    ("region", "i4"),
    ("valid", "?"),
]


def numpy() -> Any:
    return importlib.import_module("numpy")


class _HostMemory:
    """NumPy keeps this as its array's base. Its own `from_dlpack` would make the array read-only before 2.1."""

    def __init__(self, view: _native.View) -> None:
        dtype = numpy().dtype(view.dtype.replace("bfloat", "uint"))
        self.view = view
        self.__array_interface__ = {
            "version": 3,
            "data": (view.address, False),
            "typestr": dtype.str,
            "shape": tuple(view.shape),
            "strides": tuple(stride * dtype.itemsize for stride in view.strides),
        }


def of_view(view: _native.View) -> Any:
    """An array over host memory. NumPy has no bfloat16, so that is widened to float32."""
    array = numpy().asarray(_HostMemory(view))
    return (array.astype("uint32") << 16).view("float32") if view.dtype == "bfloat16" else array


def box_field(sample: _native.Sample, name: str) -> Any:
    return numpy().frombuffer(sample.boxes[0], _BOX)[name].copy()


def geometry(sample: _native.Sample) -> Any:
    return numpy().frombuffer(sample.geometry, numpy().dtype(_GEOMETRY, align=True))


def regions(boxes: Any, labels: Any, scores: Any, tracks: Any) -> list[_native._Region]:
    """From arrays of any library, each of which leaves the GPU in one copy."""

    def listed(name: str, values: Any, count: int | None = None) -> list[Any]:
        if values is None and count is not None:
            return [None] * count
        plain = list(values.tolist() if hasattr(values, "tolist") else values)
        if count not in (None, len(plain)):
            raise ValueError(f"there are {count} boxes, but {len(plain)} {name}")
        return plain

    def label(value: Any) -> str | None:
        return None if value is None else str(int(value) if isinstance(value, float) else value)

    corners = listed("boxes", boxes)
    if not all(hasattr(box, "__len__") and len(box) == 4 for box in corners):
        raise ValueError("boxes needs the shape (N, 4), with x1, y1, x2 and y2 in each row")
    named = {"labels": labels, "scores": scores, "tracks": tracks}
    rest = (listed(name, values, len(corners)) for name, values in named.items())
    return [
        (
            float(x1),
            float(y1),
            float(x2 - x1),
            float(y2 - y1),
            label(name),
            None if score is None or math.isnan(score) else float(score),
            None if track is None or track < 0 else int(track),
        )
        for (x1, y1, x2, y2), name, score, track in zip(corners, *rest, strict=True)
    ]
