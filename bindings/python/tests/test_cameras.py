# SPDX-License-Identifier: MPL-2.0
"""Live sources that fail and come back, and consumers that fall behind."""

import contextlib
import itertools
import signal
import subprocess
import sys
import time
from pathlib import Path

import gstcuda
import numpy as np
import pytest
from support import EFFORT, PATIENCE, require, run, source, usage

BATCH = "cudatensor name=mixer width=4 height=2 data-type=uint8 add-borders=false"
WALL = "cudacompositor name=mixer layout=grid ! video/x-raw(memory:CUDAMemory),format=RGB,width=32,height=8,framerate=25/1 ! identity"
PASSWORD = "s3cret"


def camera(properties="", then="identity"):
    return (
        f"videotestsrc is-live=true {properties} ! video/x-raw,width=16,height=8,framerate=50/1 ! {then} ! cudaupload"
    )


def pulls(pipeline):
    """Each output, or None when there is none for a moment, until the test has hung."""
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        try:
            output = pipeline.pull(timeout=0.05)
            assert output is not None, "the pipeline has ended"
        except TimeoutError:
            output = None
        yield output
    pytest.fail("it has hung")


def next_events(pipeline, count=1):
    events = []
    next(True for _ in pulls(pipeline) if events.extend(pipeline.events()) or len(events) >= count)
    return events


class Server:
    def __init__(self):
        self.process, self.port = None, "0"

    def start(self, width, height):
        command = [sys.executable, Path(__file__).with_name("rtsp_server.py"), self.port, str(width), str(height)]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.port = self.process.stdout.readline().strip()
        assert self.port.isdigit()

    def kill(self):
        with self.process:
            self.process.kill()

    def camera(self):
        location = f"rtsp://admin:{PASSWORD}@127.0.0.1:{self.port}/live"
        return f"rtspsrc name=door location={location} protocols=tcp latency=40 ! rtpjpegdepay ! jpegdec ! cudaupload"


@pytest.fixture
def server():
    require("rtspsrc")
    probe = [sys.executable, "-c", "import gi; gi.require_version('GstRtspServer', '1.0')"]
    if subprocess.run(probe, capture_output=True, check=False).returncode:
        pytest.skip("GstRtspServer is not installed for Python")
    server = Server()
    server.start(32, 16)
    yield server
    server.kill()


def test_a_network_camera_is_killed_paused_and_brought_back(stream, server):
    """TEST_EFFORT=50 makes it 200 times."""
    with gstcuda.Pipeline(BATCH) as pipeline:
        door = pipeline.add(server.camera(), to="mixer", stall_timeout=0.5)

        def await_picture(width):
            slots = (batch.slots for batch in pulls(pipeline) if batch)
            (slot,) = next(slots for slots in slots if slots[0].valid and slots[0].source.width == width)
            assert slot.pad == door.pad
            # A camera that fails again within its timeout waits longer each time.
            next(batch for batch in pulls(pipeline) if batch and batch.pts > slot.running_time + 600_000_000)

        def outages(count):
            usages, width = [], 32
            for cycle in range(count):
                pipeline.events()
                server.process.send_signal(signal.SIGSTOP if cycle % 2 else signal.SIGKILL)
                down = next_events(pipeline)[0]
                assert down.source == "door" and PASSWORD not in down.message
                # On a busy machine, a kill may be noticed after the silence.
                assert down.kind in (["stalled"] if cycle % 2 else ["lost", "ended", "stalled"])
                server.kill()
                server.start(width := 32 + 16 * ((cycle + 1) % 2), 16)
                await_picture(width)
                assert "back" in [event.kind for event in pipeline.events()]
                usages.append(usage())
            return np.min(usages[-4:], axis=0)

        await_picture(32)
        before, after = outages(2 * min(EFFORT, 4)), outages(4 * EFFORT if EFFORT > 1 else 2)
    print(f"MEASURED: device, heap, threads, descriptors: {before} to {after}")
    assert (after - before <= [8 << 20, 2 << 20, 4, 0]).all()


def test_a_camera_that_is_down_from_the_start_joins_a_wall_and_shows_no_password(server):
    server.kill()
    with gstcuda.Pipeline(WALL) as pipeline:
        pipeline.add(camera("pattern=black"), to="mixer")
        pipeline.add(server.camera(), to="mixer")
        (event,) = next_events(pipeline)
        assert (event.kind, event.source) == ("lost", "door") and abs(event.time - time.time()) < PATIENCE
        assert PASSWORD not in event.message and "rtspsrc" in event.message.lower()
        assert len(list(itertools.islice(filter(None, pulls(pipeline)), 5))) == 5
        server.start(32, 16)
        assert next(True for frame in pulls(pipeline) if frame and np.asarray(frame)[4, 24].min() > 200)
        assert [event.kind for event in pipeline.events()] == ["back"]


def test_no_message_has_a_password(tmp_path):
    for line in (
        f"filesrc location=rtsp://admin:a/b@{PASSWORD}@camera/live ! fakesink",
        f"filesrc location=http://camera/live?user=admin&password={PASSWORD}&size=1 ! fakesink",
        f"nosuchscheme://admin:{PASSWORD}@camera/live ! fakesink",
    ):
        with pytest.raises((gstcuda.Error, ValueError), match="camera/live") as raised:
            gstcuda.Pipeline(line)
        assert PASSWORD not in str(raised.value) and "***" in str(raised.value)


@pytest.mark.parametrize(
    ("kind", "properties", "then"),
    [
        ("lost", "", "identity error-after=4"),
        ("ended", "num-buffers=3", "identity"),
        ("stalled", "", "valve name=valve"),
    ],
)
def test_a_camera_keeps_its_name_its_pad_and_what_was_set(kind, properties, then):
    with gstcuda.Pipeline(BATCH) as pipeline:
        added = pipeline.add(
            camera(f"pattern=black {properties}", then),
            to="mixer",
            stall_timeout=0.3 if kind == "stalled" else PATIENCE,
        )
        pipeline.set(added.name, "pattern", "white")
        if kind == "stalled":
            pipeline.pull(timeout=PATIENCE)
            pipeline.set("valve", "drop", True)
        events = next_events(pipeline)
        if kind == "stalled":
            pipeline.set("valve", "drop", False)
        events += next_events(pipeline, 2 - len(events))
        assert [(event.kind, event.source) for event in events[:2]] == [(kind, added.name), ("back", added.name)]
        for batch in itertools.islice(filter(None, pulls(pipeline)), 3, 8):
            assert ([slot.pad for slot in batch.slots], np.asarray(batch).min()) == ([added.pad], 255)
        pipeline.remove(added)
        with pytest.raises(ValueError, match="no element is called"):
            pipeline.get(added.name, "pattern")


def test_the_delay_grows_while_a_camera_keeps_failing():
    script = f"""
        import gstcuda, time
        pipeline, events = gstcuda.Pipeline({BATCH!r}), []
        pipeline.add({camera("num-buffers=1")!r}, to="mixer", stall_timeout=60)
        while len(events) < 8:
            events += pipeline.events()
            time.sleep(0.01)
        print(*(back.time - ended.time for ended, back in zip(events[0:8:2], events[1:8:2])))
    """
    assert (np.array(run(script).split(), float) >= [0.1, 0.2, 0.4, 0.8]).all()


def test_a_camera_may_be_removed_or_closed_at_any_point_of_an_outage():
    for cycle in range(8 * EFFORT):
        with gstcuda.Pipeline(BATCH) as pipeline:
            added = pipeline.add(camera(then="identity error-after=1"), to="mixer")
            time.sleep(cycle % 8 * 0.02)
            if cycle % 2:
                pipeline.remove(added)
                assert pipeline.add(camera(), to="mixer") and pipeline.pull(timeout=PATIENCE)


def test_a_clip_ends_and_is_not_started_again():
    with gstcuda.Pipeline(BATCH) as pipeline:
        pipeline.add("videotestsrc name=clip num-buffers=3 ! cudaupload", to="mixer")
        assert len(list(pipeline)) == 3
        assert [event[:2] for event in pipeline.events()] == [("ended", "clip")]


@pytest.mark.parametrize(("live", "drop"), [(True, True), (True, False), (False, True)])
def test_only_live_frames_give_way_to_newer_ones(live, drop):
    line = f"videotestsrc is-live={live} num-buffers=12 ! video/x-raw,width=16,height=8,framerate=200/1 ! cudaupload"
    with gstcuda.Pipeline(line, drop=drop) as pipeline:
        deadline = time.monotonic() + (PATIENCE if live and drop else 0.2)
        while pipeline.dropped < 10 and time.monotonic() < deadline:
            time.sleep(0.01)
        times = [frame.pts for frame in pipeline]
        assert (len(times), pipeline.dropped) == ((2, 10) if live and drop else (12, 0))
        assert set(np.diff(times)) == {5_000_000}


@pytest.mark.parametrize("live", ["", "is-live=true do-timestamp=true"])
@pytest.mark.parametrize("pushes", [0, 1])
@pytest.mark.parametrize("mixer", [WALL, BATCH], ids=["wall", "batch"])
def test_a_pushed_source_that_stalls_stops_no_camera(mixer, pushes, live):
    line = f"{mixer} {source('RGB', 16, 8)} {live} ! mixer. {camera()} ! mixer."
    with gstcuda.Pipeline(line) as pipeline:
        for _ in range(pushes):
            pipeline.push(np.zeros((8, 16, 3), np.uint8))
        assert all(pipeline.pull(timeout=10) for _ in range(8))


def test_nor_does_it_stop_other_pushed_sources_that_are_live():
    feeds = " ".join(f"{source('RGB', 16, 8)} name={name} is-live=true do-timestamp=true ! mixer." for name in "ab")
    with gstcuda.Pipeline(f"{WALL} {feeds}") as pipeline:
        shown = 0
        for frame in pulls(pipeline):
            with contextlib.suppress(TimeoutError):
                pipeline.push(np.full((8, 16, 3), 255, np.uint8), source="a", timeout=0)
            if (shown := shown + bool(frame and np.asarray(frame).max() == 255)) == 5:
                break
