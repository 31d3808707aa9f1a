# SPDX-License-Identifier: MPL-2.0
"""What video a pushed tensor is, by its shape and by what the caps of `appsrc` state."""

from typing import Any, NamedTuple

from . import _dlpack

Stated = tuple[str | None, int | None, int | None]

# The channels of the formats that are one array.
_PACKED = {"RGB": 3, "BGR": 3} | dict.fromkeys(("RGBA", "BGRA", "ARGB", "ABGR", "RGBx", "BGRx", "xRGB", "xBGR"), 4)
_PLANAR = {"RGBP": 3, "BGRP": 3, "GBR": 3, "GBRA": 4, "Y444": 3}
_GREY = {"GRAY8": 1, "GRAY16_LE": 1}


class _Reading(NamedTuple):
    channels_first: bool
    channels: int
    height: int
    width: int


def _readings(shape: tuple[int, ...], stated: Stated) -> list[_Reading]:
    pixels, width, height = stated
    if len(shape) == 2:
        readings = [_Reading(False, 1, *shape)]
    elif len(shape) == 3:
        readings = [_Reading(False, shape[2], *shape[:2]), _Reading(True, *shape)]
    else:
        return []
    channels = {(_PACKED | _PLANAR | _GREY).get(pixels)} if pixels else {1, 3, 4}
    return [r for r in readings if r.channels in channels and width in (None, r.width) and height in (None, r.height)]


def _format(reading: _Reading, dtype: str) -> str:
    if reading.channels == 1:
        return "GRAY16_LE" if dtype.endswith("uint16") else "GRAY8"
    if reading.channels == 4:
        return "RGBA"
    return "RGBP" if reading.channels_first else "RGB"


def size(shape: tuple[int, ...]) -> tuple[int, int]:
    """The width and the height of a picture."""
    readings = _readings(shape, (None, None, None))
    if len(readings) != 1:
        raise ValueError(f"a tensor of the shape {shape} is not one picture with 1, 3 or 4 channels, first or last")
    return readings[0].width, readings[0].height


def arranged(planes: tuple[Any, ...], stated: Stated) -> tuple[tuple[Any, ...], Stated]:
    """The planes with their channels where the format has them, and the format, width and height.

    What fits no reading is returned as it is, for the caps to refuse.
    """
    pixels, width, height = stated
    shape = tuple(getattr(planes[0], "shape", ())) if planes else ()
    if len(planes) > 1 and len(shape) == 2 and pixels:
        return planes, (pixels, width or shape[1], height or shape[0])
    readings = _readings(shape, stated) if len(planes) == 1 else []
    if pixels:
        readings = [r for r in readings if r.channels_first == (pixels in _PLANAR)] or readings
    if len(readings) != 1:
        if shape and None in stated:
            raise ValueError(
                f"a tensor of the shape {shape} does not tell its format and size: state them in the caps of appsrc"
            )
        return planes, stated
    (reading,), (tensor,) = readings, planes
    pixels = pixels or _format(reading, str(getattr(tensor, "dtype", "")))
    if reading.channels == 1:
        tensor = tensor.reshape((reading.height, reading.width)) if len(shape) == 3 else tensor
    elif reading.channels_first != (pixels in _PLANAR):
        tensor = _dlpack.transposed(tensor, (1, 2, 0) if reading.channels_first else (2, 0, 1))
    return (tensor,), (pixels, reading.width, reading.height)
