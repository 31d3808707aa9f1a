# SPDX-License-Identifier: MPL-2.0
"""Seeking, and properties."""

import random

import gstcuda
import numpy as np
import pytest
from support import PATIENCE, ROOT, read, require, run

SECOND = 10**9
FRAMES = 45
REORDERED = ROOT / "tests/data/reordered.mp4"
TINY = "cudatensor name=batch width=8 height=8 data-type=uint8 method=nearest-neighbour"


def record(path, muxer, frames=FRAMES):
    """A clip at 30 frames a second, each with a grey of its own. Matroska rounds those times to milliseconds."""
    require(muxer)
    require("jpegenc")
    caps = "video/x-raw,format=GRAY8,width=16,height=16,framerate=30/1"
    encode = "cudaconvert ! cudadownload ! video/x-raw,format=I420 ! jpegenc"
    with gstcuda.Pipeline(f"appsrc caps={caps} ! {encode} ! {muxer} ! filesink location={path}") as pipeline:
        for number in range(frames):
            pipeline.push(np.full((16, 16), 5 * number, np.uint8), pts=number * SECOND // 30)
        pipeline.end()
        pipeline.wait(timeout=PATIENCE)
    return f"filesrc location={path} ! {muxer.replace('mux', 'demux')} ! jpegdec ! cudaupload"


def assert_seeks_exactly(pipeline, stream, count, rounding=0):
    """It starts after the end. Each frame is sought at its first instant, at its last and between.

    `rounding` is how much the container's clock blurs the start of a key frame.
    """
    shown = [(frame.pts, read(frame.planes[0], stream)) for frame in pipeline]
    assert pipeline.position == shown[-1][0]
    numbers = [len(shown) - 2, 0, *random.Random(1).sample(range(len(shown) - 1), count)]
    for number in numbers:
        (start, picture), (end, following) = shown[number : number + 2]
        for time in (start, (start + end) // 2, end - 1 - rounding):
            pipeline.seek(time, timeout=PATIENCE)
            assert pipeline.position == time
            frame = pipeline.pull(timeout=PATIENCE)
            assert read(frame.planes[0], stream) == picture, f"frame {number} at {time}"
            assert start <= frame.pts <= time
        assert read(pipeline.pull(timeout=PATIENCE).planes[0], stream) == following
    pipeline.seek(shown[-1][0])
    assert [read(frame.planes[0], stream) for frame in pipeline] == [shown[-1][1]]
    pipeline.wait(timeout=PATIENCE)
    pipeline.seek(0)
    with pytest.raises(TimeoutError):
        pipeline.wait(timeout=0)
    assert read(pipeline.pull(timeout=PATIENCE).planes[0], stream) == shown[0][1]
    return shown


@pytest.mark.parametrize("tail", ["", f"! {TINY}"])
@pytest.mark.parametrize("muxer", ["qtmux", "matroskamux"])
def test_a_seek_is_exact_to_the_frame(stream, tmp_path, muxer, tail):
    with gstcuda.Pipeline(f"{record(tmp_path / 'clip', muxer)} {tail}") as pipeline:
        assert pipeline.duration == pytest.approx(FRAMES * SECOND / 30, abs=10**6)
        shown = assert_seeks_exactly(pipeline, stream, 12, rounding=10**6)
    assert len({picture for _, picture in shown}) == FRAMES


@pytest.mark.parametrize("tail", ["", f"! {TINY.replace('=8', '=64')}"])
def test_a_seek_is_exact_between_key_frames_and_where_timestamps_start_late(stream, tail):
    require("nvh264dec", "avdec_h264")
    with gstcuda.Pipeline(f'filesrc location="{REORDERED}" ! decodebin ! cudaupload {tail}') as pipeline:
        shown = assert_seeks_exactly(pipeline, stream, 6)
    assert (len(shown), shown[0][0]) == (30, 0)


def test_a_batch_seeks_at_once_and_is_as_long_as_its_longest_clip(tmp_path):
    clips = [record(tmp_path / str(frames), "qtmux", frames) for frames in (15, 45, 30)]
    with gstcuda.Pipeline(f"{TINY} " + " ".join(f"{clip} ! batch." for clip in clips)) as pipeline:
        pipeline.seek(SECOND * 4 // 5, timeout=PATIENCE)
        assert [slot.pts for slot in pipeline.pull(timeout=PATIENCE).slots][1:] == [SECOND * 4 // 5] * 2
        assert pipeline.duration == SECOND * 3 // 2
        pipeline.seek(100 * SECOND)
        assert len(list(pipeline)) <= 1


def test_a_clip_that_joined_later_is_in_step_after_a_seek(tmp_path):
    clip = record(tmp_path / "clip", "qtmux")
    with gstcuda.Pipeline(f"{clip} ! {TINY}") as pipeline:
        for _ in range(10):
            pipeline.pull(timeout=PATIENCE)
        pipeline.add(clip, to="batch")
        next(batch for batch in pipeline if len(batch.slots) == 2)
        pipeline.seek(SECOND)
        slots = pipeline.pull(timeout=PATIENCE).slots
        assert [(slot.pts, slot.running_time) for slot in slots] == [(SECOND, 0)] * 2


def test_what_cannot_seek_says_so():
    with gstcuda.Pipeline("appsrc") as pipeline:
        assert (pipeline.duration, pipeline.position) == (None, 0)
        with pytest.raises(gstcuda.Error, match="cannot seek"):
            pipeline.seek(0)
        with pytest.raises(ValueError, match="-1 is not a time"):
            pipeline.seek(-1)


def test_properties_are_set_and_read_while_playing(stream):
    description = "videotestsrc name=source pattern=black ! video/x-raw,format=RGB,width=8,height=8 ! cudaupload"
    with gstcuda.Pipeline(f"{description} ! {TINY}") as pipeline:
        assert set(read(pipeline.pull(), stream)) == {0}
        for element, name, value in [
            ("source", "pattern", "white"),
            ("batch", "antialias", False),
            ("batch", "border-color", 0xFF102030),
            ("batch", "sink_0::emit-signals", True),
        ]:
            pipeline.set(element, name, value)
            assert pipeline.get(element, name) == value
        assert any(set(read(pipeline.pull(), stream)) == {255} for _ in range(20))
        assert pipeline.get("batch", "std") == [1.0, 1.0, 1.0]
        assert pipeline.get("batch", "stats")["frames"] > 1
        assert "width=(int)8" in pipeline.get("batch", "sink_0::caps")


def test_a_pad_of_a_wall_takes_pythons_numbers():
    require("compositor")
    with gstcuda.Pipeline("videotestsrc ! compositor name=wall ! cudaupload") as pipeline:
        for name, value, expected in [("xpos", np.int64(-7), -7), ("width", 64.0, 64), ("alpha", 1e-7, 1e-7)]:
            pipeline.set("wall", f"sink_0::{name}", value)
            assert pipeline.get("wall", f"sink_0::{name}") == expected


@pytest.mark.parametrize(
    ("element", "name", "value", "words"),
    [
        ("other", "method", "area", "no element is called other"),
        ("batch", "filter", "area", "batch has no property filter; there are: .*method"),
        ("batch", "sink_9::xpos", 1, "batch has no pad or child for sink_9::xpos"),
        ("batch", "method", "blurry", 'method of batch cannot be "blurry"'),
        ("batch", "method", "area\0", "method of batch cannot be"),
        ("batch", "border-color", 2**32, "cannot be"),
        ("source", "num-buffers", -2, "cannot be"),
        ("batch", "width", 16, "width of batch cannot change while playing"),
        ("batch", "stats", 1, "stats of batch is read-only"),
    ],
)
def test_a_wrong_property_is_refused(element, name, value, words):
    pipeline = gstcuda.Pipeline(f"videotestsrc name=source num-buffers=1 ! cudaupload ! {TINY}")
    with pipeline, pytest.raises(ValueError, match=words):
        pipeline.set(element, name, value)


def test_pygobject_gets_the_pipeline_and_its_messages():
    pytest.importorskip("gi")
    script = """
        import gstcuda
        pipeline = gstcuda.Pipeline("appsrc name=source ! fakesink async=false")
        source, bus = pipeline.gst.get_by_name("source"), pipeline.gst.get_bus()
        from gi.repository import Gst
        source.set_property("max-bytes", 77)
        pipeline.end()
        pipeline.wait()
        message = bus.timed_pop_filtered(60 * Gst.SECOND, Gst.MessageType.EOS)
        print(isinstance(pipeline.gst, Gst.Pipeline), pipeline.get("source", "max-bytes"), message.src == pipeline.gst)
    """
    assert run(script) == "True 77 True"
