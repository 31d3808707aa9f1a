# SPDX-License-Identifier: MPL-2.0
"""A video file that is written frame by frame."""

from __future__ import annotations

import atexit
import os
import weakref
from fractions import Fraction
from typing import Any

from . import _dlpack, _layout, _native
from ._frame import Frame
from ._pipeline import Pipeline
from ._video import Path

# Each container's muxer, and its codecs in the order in which they are tried.
_CONTAINERS = {
    ".mp4": ("mp4mux", ("h264", "hevc", "vp9", "av1")),
    ".mov": ("qtmux", ("h264", "hevc", "mjpeg")),
    ".mkv": ("matroskamux", ("h264", "hevc", "vp9", "av1", "mjpeg")),
    ".webm": ("webmmux", ("vp9", "av1")),
    ".ts": ("mpegtsmux", ("h264", "hevc")),
    ".avi": ("avimux", ("mjpeg",)),
}
# Each codec's name in nvcodec, its parser, and its software encoders. Their own defaults suit only small pictures.
_CODECS = {
    "h264": ("h264", "h264parse", ("x264enc speed-preset=veryfast bitrate={kilobits}", "openh264enc bitrate={bits}")),
    "hevc": ("h265", "h265parse", ("x265enc speed-preset=veryfast bitrate={kilobits} log-level=error",)),
    "vp9": (None, "vp9parse", ("vp9enc deadline=1 cpu-used=6 threads=8 keyframe-max-dist=60 target-bitrate={bits}",)),
    "av1": ("av1", "av1parse", ("svtav1enc", "av1enc cpu-used=5 target-bitrate={kilobits}")),
    "mjpeg": (None, "identity", ("jpegenc quality=90",)),
}
_BITS_A_PIXEL, _LEAST_BITS, _MOST_BITS = 0.2, 1_000_000, 100_000_000
# The sides that every NVENC takes.
_NVENC_SIDES = range(192, 4097)

_unfinished: weakref.WeakSet[Writer] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    for writer in list(_unfinished):
        writer.close()


def _encoder(codecs: tuple[str, ...], device: int | None) -> tuple[str, str] | None:
    """The first codec that has one, with it and its parser. Without a `device` it is a software one."""
    for codec in codecs:
        nvenc, parser, software = _CODECS[codec]
        name = f"nv{nvenc}{f'device{device}' if device else ''}enc"
        for encoder in (*([f"{name} bitrate={{kilobits}}"] if nvenc and device is not None else []), *software):
            if _native.has_element(encoder.split()[0]) and _native.has_element(parser):
                return codec, f"{encoder} ! {parser}"
    return None


class Writer:
    """Encodes frames into a file, on the card if it has an encoder. The path's suffix chooses the container.

    `codec` is `h264`, `hevc`, `vp9`, `av1` or `mjpeg`, and by default the first that the container takes and that
    has an encoder. The file plays once it is closed.
    """

    def __init__(self, path: Path, fps: float | Fraction, *, codec: str | None = None, device: int = 0) -> None:
        self._pipeline: Pipeline | None = None
        self._file: int | None = None
        self._name, self._device, self._process = os.fsdecode(path), device, os.getpid()
        suffix = os.path.splitext(self._name)[1].lower()
        if suffix not in _CONTAINERS:
            raise ValueError(f"{self._name} must end in one of {', '.join(_CONTAINERS)}")
        self._muxer, self._codecs = _CONTAINERS[suffix]
        if codec not in (None, *self._codecs):
            raise ValueError(f"codec is {codec!r}, but a {suffix} file takes {', '.join(self._codecs)}")
        if not 0.001 <= fps <= 100_000:
            raise ValueError(f"fps is {fps}, but it must be from 0.001 to 100000")
        self._rate, self._codecs = Fraction(float(fps)).limit_denominator(1001), (codec,) if codec else self._codecs
        self._choose(device)
        self._file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666)
        _unfinished.add(self)

    def _choose(self, device: int | None) -> tuple[str, str]:
        if found := _encoder(self._codecs, device):
            return found
        names = ", ".join(encoder.split()[0] for codec in self._codecs for encoder in _CODECS[codec][2])
        raise _native.Error(f"{self._name}: the GPU cannot encode it, and none of these is installed: {names}")

    def _start(self, width: int, height: int) -> Pipeline:
        if min(width, height) < 16:
            raise ValueError(f"the frame is {width}x{height}, but encoders take no side under 16")
        codec, encoder = self._choose(self._device if width in _NVENC_SIDES and height in _NVENC_SIDES else None)
        bits = min(max(round(_BITS_A_PIXEL * width * height * self._rate), _LEAST_BITS), _MOST_BITS)
        on_card = encoder.startswith("nv")
        # Chroma of half the size needs even sides.
        picture = f"format={'NV12' if on_card else 'I420'},width={width & ~1},height={height & ~1}"
        colours = "colorimetry=1:4:0:0,chroma-site=jpeg" if codec == "mjpeg" else "colorimetry=bt709,chroma-site=mpeg2"
        return Pipeline(
            f"appsrc caps=video/x-raw,framerate={self._rate.numerator}/{self._rate.denominator}"
            f" ! rscudaconvert crop-right={width % 2} crop-bottom={height % 2}"
            f" ! video/x-raw(memory:CUDAMemory),{picture},pixel-aspect-ratio=1/1,{colours}"
            f" {'' if on_card else '! rscudadownload ! video/x-raw'} ! {encoder.format(bits=bits, kilobits=bits // 1000)}"
            f" ! {self._muxer} ! filesink location=/proc/self/fd/{self._file}",
            device=self._device,
        )

    def _named(self, error: _native.Error) -> _native.Error:
        return _native.Error(f"{self._name}: {error}")

    def write(self, frame: Any) -> None:
        """Add a `Frame`, or a tensor or an array in RGB or grey with its channels first or last. Floats run from 0 to 1.

        A tensor may be changed as soon as this returns. The first frame decides the size.
        """
        if self._file is None:
            raise ValueError(f"{self._name} is closed")
        if isinstance(frame, Frame):
            if not frame.caps.startswith("video/"):
                raise ValueError("a batch or a frame of floats is a tensor: import it, and write each picture in it")
            size = frame.width, frame.height
        else:
            frame = frame if _dlpack.is_on_host(frame, self._device) else _dlpack.copied(frame)
            size = (0, 0) if self._pipeline else _layout.size(tuple(frame.shape))
        try:
            self._pipeline = self._pipeline or self._start(*size)
            self._pipeline.push(frame)
        except _native.Error as error:
            raise self._named(error) from None

    def close(self) -> None:
        """Encode what is left, and finish the file. With no frames it stays empty."""
        pipeline, file, self._pipeline, self._file = self._pipeline, self._file, None, None
        try:
            if pipeline and self._process == os.getpid():
                pipeline.__exit__(None)
        except _native.Error as error:
            raise self._named(error) from None
        finally:
            if file is not None:
                os.close(file)

    def __enter__(self) -> Writer:  # noqa: PYI034 (Python 3.10 has no Self)
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()
