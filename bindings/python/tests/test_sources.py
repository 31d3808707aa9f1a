# SPDX-License-Identifier: MPL-2.0
"""Sources that join a batch or a wall, leave it, and fail."""

import functools
import itertools
import socket
import time

import gstcuda
import numpy as np
import pytest
from driver import cuda
from support import EFFORT, PATIENCE, read, require, source, usage

RATE = 100
CAPS = f"video/x-raw,format=RGB,width=16,height=8,framerate={RATE}/1"
BATCH = "cudatensor name=batch width=4 height=2 data-type=uint8"

# Several of these see that no frame is lost.
Pipeline = functools.partial(gstcuda.Pipeline, drop=False)


def camera(properties="", live=True, then="identity"):
    return f"videotestsrc is-live={live} {properties} ! {CAPS} ! {then} ! cudaupload"


class Watched:
    """Pulls batches, and sees that the first pads give every frame, in order."""

    def __init__(self, pipeline, pads):
        self.pipeline, self.times = pipeline, {pad: [] for pad in pads}

    def pull(self):
        slots = {slot.pad: slot for slot in self.pipeline.pull(timeout=PATIENCE).slots}
        for pad, times in self.times.items():
            times += [slots[pad].pts] if slots[pad].valid else []
        return slots

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition(slots := self.pull()):
            assert time.monotonic() < deadline, slots
        return slots

    def until_shown(self, pad):
        return self.until(lambda slots: pad in slots and slots[pad].valid)

    def assert_whole(self):
        for times in self.times.values():
            assert {later - earlier for earlier, later in itertools.pairwise(times)} == {10**9 // RATE}


@pytest.mark.parametrize("live", [True, False])
def test_a_camera_comes_and_goes_beside_running_ones(stream, live):
    """TEST_EFFORT=20 makes it 500 times. On a GPU the memory is the whole card's, so nothing else may use that."""
    cycles, simulated = 25 * EFFORT, hasattr(cuda, "cusim_calls")
    # Its frames are large enough for a leak of one in each cycle to show.
    visitor = camera(live=live).replace("width=16,height=8", "width=320,height=240")
    description = f"{BATCH} method=nearest-neighbour {camera(live=live)} ! batch. {camera(live=live)} ! batch."
    with Pipeline(description) as pipeline:
        watched = Watched(pipeline, ["sink_0", "sink_1"])

        def visit(times):
            """The least usage between visits, since pools are of any size up to their limits."""
            usages = []
            for cycle in range(times):
                added = pipeline.add(visitor, to="batch")
                # Some leave while they are still starting.
                if cycle % 5:
                    watched.until_shown(added.pad)
                pipeline.remove(added)
                watched.until(lambda slots: len(slots) == 2)
                usages.append(usage())
            return np.min(usages[-10:], axis=0)

        before, after = visit(25), visit(cycles)
    frames = [len(times) for times in watched.times.values()]
    print(f"MEASURED: {cycles} visits beside {frames} frames; device, heap, threads, descriptors: {before} to {after}")
    watched.assert_whole()
    # A real driver takes memory in blocks of 2 MiB, and GLib keeps idle threads.
    slack = [64 << 10, 1 << 20] if simulated else [8 << 20, 8 << 20]
    assert (after - before <= [*slack, 4, 0]).all()


def test_a_batch_may_start_with_no_source_and_be_left_with_none(stream):
    with Pipeline(BATCH) as pipeline:
        for pattern, value in [("white", 255), ("black", 0)]:
            added = pipeline.add(camera(f"name=door pattern={pattern}"), to="batch")
            batch = next(batch for batch in pipeline if batch.slots[0].pad == added.pad and batch.slots[0].valid)
            assert (added.name, set(read(batch, stream))) == ("door", {value})
            pipeline.remove("door")


def test_a_source_of_the_description_can_be_removed_while_nothing_is_pulled():
    branches = f"{camera(live=False)} ! batch. {camera(live=False, then='queue name=second')} ! batch."
    with Pipeline(f"{BATCH} {branches}") as pipeline:
        watched = Watched(pipeline, ["sink_0"])
        watched.pull()
        pipeline.remove("second")
        watched.until(lambda slots: len(slots) == 1)
        watched.assert_whole()
        with pytest.raises(ValueError, match="no element is called second"):
            pipeline.remove("second")


def test_an_added_source_may_be_pushed_to(stream):
    with Pipeline(BATCH) as pipeline:
        added = pipeline.add(f"{source('RGB', 4, 2)} name=feed", to="batch")
        pipeline.push(np.full((2, 4, 3), 9, np.uint8), source=added.name)
        assert set(read(pipeline.pull(timeout=PATIENCE), stream)) == {9}
        pipeline.remove(added)
        with pytest.raises(ValueError, match="no appsrc"):
            pipeline.push(np.zeros((2, 4, 3), np.uint8))


@pytest.mark.parametrize("live", [True, False])
@pytest.mark.parametrize(("element", "before"), [("cudacompositor", "cudaupload"), ("compositor", "identity")])
def test_a_clip_joins_a_wall_from_its_first_frame(stream, live, element, before):
    require(element)
    tile = f"video/x-raw,format=RGB,width=8,height=8,framerate={RATE}/1 ! {before}"
    wall = f"{element} name=wall background=black latency=200000000 ! cudaupload ! cudaconvert"
    output = "video/x-raw(memory:CUDAMemory),format=RGB"
    with Pipeline(f"videotestsrc is-live={live} pattern=black ! {tile} ! {wall} ! {output}") as pipeline:
        while pipeline.pull(timeout=PATIENCE).pts < 10**9 // 2:
            pass
        # From time 0, its 40 frames would all be in the past.
        added = pipeline.add(f"videotestsrc pattern=white num-buffers=40 ! {tile}", to="wall")
        pipeline.set("wall", f"{added.pad}::zorder", 9)
        assert any(set(read(frame, stream)) == {255} for frame in itertools.islice(pipeline, 300))
        pipeline.remove(added)
        assert any(set(read(frame, stream)) == {0} for frame in itertools.islice(pipeline, 300))


def test_a_source_that_cannot_join_changes_nothing():
    with Pipeline(f"{BATCH} {camera('name=first')} name=upload ! batch.") as pipeline:
        for description, to, error, words in [
            (camera(), "upload", ValueError, "upload is no batch or wall"),
            ("nosuchelement", "batch", ValueError, "nosuchelement"),
            ("videotestsrc", "batch", ValueError, "needs cudaupload"),
            (camera("name=first"), "batch", ValueError, "an element is called first already"),
            ("filesrc location=missing.mp4 ! decodebin ! cudaupload", "batch", gstcuda.Error, "missing.mp4"),
        ]:
            with pytest.raises(error, match=words):
                pipeline.add(description, to=to)
        with pytest.raises(ValueError, match="batch is not in a source"):
            pipeline.remove("batch")
        watched = Watched(pipeline, ["sink_0"])
        watched.until(lambda slots: len(slots) == 1 and len(watched.times["sink_0"]) > 20)
        watched.assert_whole()


def test_a_camera_that_is_still_connecting_holds_up_no_other():
    """The decoder has no input, so it has no pad either, and nothing answers the batch's queries."""
    with Pipeline(f"{BATCH} {camera()} ! batch.") as pipeline:
        watched = Watched(pipeline, ["sink_0"])
        watched.pull()
        added = pipeline.add("appsrc is-live=true ! decodebin ! cudaupload", to="batch")
        for _ in range(20):
            watched.until(lambda slots: added.pad in slots)
        watched.until_shown(pipeline.add(camera(), to="batch").pad)
        watched.assert_whole()


@pytest.mark.parametrize("live", [True, False])
@pytest.mark.parametrize("joins", ["at the start", "later"])
@pytest.mark.parametrize("fault", ["in the stream", "before its decoder has a pad"])
def test_a_failed_camera_raises_once_and_the_others_go_on(tmp_path, live, joins, fault):
    (tmp_path / "empty").touch()
    broken = camera("name=gate", live, "identity error-after=5 ! queue")
    if fault != "in the stream":
        broken = f"filesrc name=gate location={tmp_path / 'empty'} ! queue ! decodebin ! cudaupload"
    description = f"{BATCH} {camera(live=live)} ! batch. " + (f"{broken} ! batch." if joins == "at the start" else "")
    with Pipeline(description) as pipeline:
        watched = Watched(pipeline, ["sink_0"])
        with pytest.raises(gstcuda.Error, match="the source gate has failed") as raised:
            if joins == "later":
                watched.pull()
                pipeline.add(broken, to="batch", reconnect=False)
            watched.until(lambda _: False)
        assert raised.value.source == "gate"
        for _ in range(20):
            watched.until(lambda slots: len(slots) == 1)
        pipeline.remove("gate")
        watched.until_shown(pipeline.add(camera("name=gate", live), to="batch").pad)
        watched.assert_whole()


def test_a_network_camera_that_hangs_up_is_known_by_its_name():
    require("rtspsrc")
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(PATIENCE)
        gate = f"rtspsrc name=gate location=rtsp://127.0.0.1:{server.getsockname()[1]} ! queue ! cudaupload"
        pipeline = Pipeline(f"{BATCH} {camera()} ! batch. {gate} ! batch.")
        watched = Watched(pipeline, ["sink_0"])
        # It sends nothing, while the other camera plays.
        with server.accept()[0] as connection:
            watched.until(lambda _: len(watched.times["sink_0"]) > 5)
            connection.sendall(b"RTSP/1.0 404 Not Found\r\nCSeq: 1\r\n\r\n")
    with pipeline:
        with pytest.raises(gstcuda.Error, match="the source gate has failed"):
            watched.until(lambda _: False)
        watched.until(lambda slots: len(slots) == 1)
        watched.assert_whole()


def test_a_source_leaves_every_batch_that_it_feeds():
    shared = f"{camera('name=shared')} ! tee name=tee tee. ! queue ! batch. tee. ! queue ! other. tee. ! queue name=raw"
    own = f"{camera()} ! batch. {camera()} ! other."
    with Pipeline(f"{BATCH} {BATCH.replace('batch', 'other')} {own} {shared}") as pipeline:
        assert pipeline.pull(sink="raw", timeout=PATIENCE).format == "RGB"
        pipeline.remove("shared")
        for sink in ("batch", "other"):
            assert any(len(pipeline.pull(sink=sink, timeout=PATIENCE).slots) == 1 for _ in range(20))
        with pytest.raises(ValueError, match="no appsink is called raw"):
            pipeline.pull(sink="raw")


def test_a_batch_ends_when_all_its_cameras_have_failed():
    branches = (camera(f"name=camera{n}", False, f"identity error-after={3 * n}") + " ! batch." for n in (1, 2))
    with Pipeline(f"{BATCH} {' '.join(branches)}") as pipeline:
        failed, batch = [], True
        while batch:
            try:
                batch = pipeline.pull(timeout=PATIENCE)
            except gstcuda.Error as error:
                failed.append(error.source)
        assert sorted(failed) == ["camera1", "camera2"]
        with pytest.raises(gstcuda.Error, match="batch has ended"):
            pipeline.add(camera(), to="batch")


def test_a_failure_after_the_batch_stops_everything():
    with Pipeline(f"{camera(live=False)} ! {BATCH} ! identity name=breaks error-after=1") as pipeline:
        for _ in range(3):
            with pytest.raises(gstcuda.Error, match="^breaks") as raised:
                pipeline.pull(timeout=PATIENCE)
            assert raised.value.source is None
