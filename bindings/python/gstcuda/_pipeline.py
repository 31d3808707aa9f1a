# SPDX-License-Identifier: MPL-2.0
"""A pipeline from a launch line."""

from __future__ import annotations

import atexit
import weakref
from collections.abc import Iterator

from . import _native
from ._frame import Frame

_running: weakref.WeakSet[Pipeline] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    """Streaming threads must be gone before the interpreter and the driver are."""
    for pipeline in list(_running):
        pipeline.close()


class Pipeline:
    """Plays a `gst-launch-1.0` description in the primary context of a CUDA device.

    An output that is left unlinked gets an `appsink`. Any thread may call any method. A method that
    waits raises `Error` for an error on the bus, and `TimeoutError` after `timeout` seconds.
    """

    def __init__(self, description: str, *, device: int = 0) -> None:
        self._pipeline = _native.Pipeline(description, device)
        _running.add(self)

    def pull(self, *, sink: str | None = None, timeout: float | None = None) -> Frame | None:
        """The next frame, or None at the end. `sink` names one of several `appsink` elements."""
        sample = self._pipeline.pull(sink, timeout)
        return None if sample is None else Frame(sample)

    def __iter__(self) -> Iterator[Frame]:
        return iter(self.pull, None)

    def push(
        self, *planes: object, source: str | None = None, pts: int | None = None, timeout: float | None = None
    ) -> None:
        """Hand `appsrc` a frame: one DLPack tensor, or one for each plane. `source` names one of several.

        Nothing is copied, so the tensors must not be changed afterwards. They may be dropped at once.
        """
        self._pipeline.push(planes, source, pts, timeout)

    def end(self) -> None:
        """Say that nothing more will be pushed."""
        self._pipeline.end()

    def wait(self, *, timeout: float | None = None) -> None:
        """Wait until every sink has reached the end of its stream."""
        self._pipeline.wait(timeout)

    def stats(self, element: str) -> dict[str, int]:
        """The counters in the `stats` property of the element with this name."""
        return self._pipeline.stats(element)

    def close(self) -> None:
        """Stop at once. Frames and tensors stay valid."""
        self._pipeline.close()

    def __enter__(self) -> Pipeline:  # noqa: PYI034 (Python 3.10 has no Self)
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
