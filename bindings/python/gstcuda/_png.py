# SPDX-License-Identifier: MPL-2.0
"""A frame as a picture for a notebook."""

import ctypes
import struct
import zlib

from . import _native
from ._dlpack import CPU
from ._target import Target


def _chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def encode(sample: _native.Sample, width: int, height: int) -> bytes:
    """The frame is video of any format, which becomes sRGB."""
    place = sample.planes[0].device
    target = Target(0 if place == CPU else place[1], width, height)
    batch = target.begin(1)
    batch.draw(sample)
    rgb = target.finish(batch, ()).planes[0].downloaded()
    rows = b"".join(b"\0" + ctypes.string_at(rgb.address + 3 * width * row, 3 * width) for row in range(height))
    header = struct.pack(">2I5B", width, height, 8, 2, 0, 0, 0)
    return (
        b"\x89PNG\r\n\x1a\n" + _chunk(b"IHDR", header) + _chunk(b"IDAT", zlib.compress(rows, 1)) + _chunk(b"IEND", b"")
    )
