# SPDX-License-Identifier: MPL-2.0
"""Pulled frames, arrays and boxes in; dense copies, encoded buffers and several outputs out."""

import ctypes
import pickle

import gstcuda
import numpy as np
import pytest
from driver import Imported, Stream, Tensor, cuda, dense
from gstcuda import Region
from support import CLIP, PATIENCE, noise, read, require, run, source, through

DEVICE = "video/x-raw(memory:CUDAMemory)"


def pattern(pixels, frames=1, size="width=6,height=4"):
    return f"videotestsrc num-buffers={frames} pattern=snow ! video/x-raw,format={pixels},{size} ! cudaupload"


def contents(frame, stream):
    return [read(plane, stream) for plane in frame.planes]


def addresses(frame, stream):
    return [Imported(plane, stream).address for plane in frame.planes]


def driver_calls(name):
    """None on a real GPU."""
    if not hasattr(cuda, "cusim_calls"):
        return None
    return ctypes.CFUNCTYPE(ctypes.c_uint64, ctypes.c_char_p)(("cusim_calls", cuda))(name.encode())


@pytest.mark.parametrize("pixels", ["RGB", "NV12", "YUY2"])
@pytest.mark.parametrize("caps", ["", "caps=video/x-raw,framerate=5/1"])
def test_a_pulled_frame_is_pushed_with_no_copy(stream, pixels, caps):
    _, frame = gstcuda.Pipeline(pattern(pixels, frames=2))
    again = through(f"appsrc {caps} ! cudaconvert", frame)
    assert addresses(again, stream) == addresses(frame, stream)
    assert (again.format, again.pts) == (pixels, 0)
    assert f"framerate=(fraction){5 if caps else 30}/1" in again.caps


def test_pushed_frames_may_change_size_and_stay_out_of_their_pool(stream):
    expected = []
    with gstcuda.Pipeline("appsrc ! queue ! appsink sync=false") as pipeline:
        for width in (6, 10):
            for frame in gstcuda.Pipeline(pattern("GRAY8", 6, f"width={width},height=4")):
                expected.append(read(frame, stream))
                pipeline.push(frame)
        pipeline.end()
        assert [read(frame, stream) for frame in pipeline] == expected
    assert len(set(expected)) == 12


def test_a_pulled_frame_must_fit_the_stated_caps():
    (frame,) = gstcuda.Pipeline(pattern("RGB"))
    assert through(source("BGR"), frame).format == "BGR"
    with pytest.raises(ValueError, match=r"shape \[4, 6, 3\], but \[4, 8, 3\]"):
        through(source("RGB", width=8), frame)


def test_an_element_that_works_in_place_may_not_write_a_pushed_frame():
    pytest.importorskip("gi")
    script = f"""
        import gstcuda
        (frame,) = gstcuda.Pipeline({pattern("RGB")!r})
        pipeline = gstcuda.Pipeline("appsrc ! appsink name=sink")
        pipeline.push(frame)
        print(pipeline.gst.get_by_name("sink").emit("pull-sample").get_buffer().is_all_memory_writable())
    """
    assert run(script) == "False"


def test_host_arrays_are_copied_whatever_their_strides(stream):
    array = np.frombuffer(noise(8 * 9 * 3), np.uint8).reshape(8, 9, 3)
    for view in (array[:4, :6], array[:4, :6, ::-1], array[:6, :4].transpose(1, 0, 2), array[::2, 3:].copy()):
        assert read(through(source("RGB"), view), stream) == view.tobytes()
    planar = array[:4, :6].transpose(2, 0, 1)
    assert read(through(source("RGBP"), planar), stream) == planar.tobytes()
    planes = array[:4, :6, 0], array[:2, :3, 1:]
    assert contents(through(source("NV12"), *planes), stream) == [plane.tobytes() for plane in planes]
    with pytest.raises(ValueError, match="some planes are on the CPU"):
        through(source("NV12"), planes[0], Tensor(stream, bytes(12), (2, 3, 2)))


def test_a_host_array_may_be_changed_as_soon_as_it_is_pushed(stream):
    array = np.zeros((4, 6), np.uint8)
    with gstcuda.Pipeline(source("GRAY8")) as pipeline:
        for value in range(10):
            array[:] = value
            pipeline.push(array)
        pipeline.end()
        assert [read(frame, stream) for frame in pipeline] == [bytes([value]) * 24 for value in range(10)]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize(
    ("pixels", "codes"),
    [
        ("GRAY8", [0, 0, 64, 191, 255, 255]),
        ("GRAY16_LE", [0, 0, 16384, 49151, 65535, 65535]),
        ("GBR_10LE", [0, 0, 256, 767, 1023, 1023]),
        ("P010_10LE", [0, 0, 256 << 6, 767 << 6, 1023 << 6, 1023 << 6]),
    ],
)
def test_floats_run_from_0_to_1(stream, dtype, pixels, codes):
    rows = np.array([[-3, 0, 0.25, 0.75, 1, 7]] * 4, dtype)
    planes = {"GBR_10LE": [rows] * 3, "P010_10LE": [rows, rows[:2].reshape(2, 3, 2)]}.get(pixels, [rows])
    frame = through(source(pixels), *planes)
    assert np.frombuffer(read(frame.planes[0], stream), frame.planes[0].dtype).tolist() == codes * 4


def test_floats_stay_floats_in_a_tensor(stream):
    batch = np.linspace(-2, 2, 24, dtype=np.float32).reshape(2, 3, 4)
    frame = through('appsrc caps="tensor/strided,type=float32,dims-order=row-major,dims=<2,3,4>"', batch)
    assert read(frame, stream) == read(frame.dense(), stream) == batch.tobytes()


def test_regions_go_in_follow_the_picture_and_come_out():
    picture = np.zeros((40, 60, 3), np.uint8)
    regions = [Region(10, 4, 20, 8, "héron", 0.75, 2**40), Region(0, 0, 2, 2), (4, 4, 2, 2, "b", np.float32(0.5))]
    frame = through(f"{source('RGB', 60, 40)} ! cudaconvert ! {DEVICE},width=30,height=20", picture, regions=regions)
    halved = (Region(5, 2, 10, 4, "héron", 0.75, 2**40), Region(0, 0, 1, 1), Region(2, 2, 1, 1, "b", 0.5))
    assert frame.regions == frame.dense().regions == through("appsrc", frame).regions == halved
    assert through("appsrc", frame, regions=[]).regions == ()
    assert through("appsrc", frame, regions=halved[:1]).regions == halved[:1]
    assert frame.regions == halved


def test_regions_cover_whole_pixels_inside_the_frame():
    picture = np.zeros((4, 6), np.uint8)
    regions = [(-2.5, 1.2, 4, 0.1), (5, 3, 100, 100), (6, 0, 2, 2), (1.5, 1, 0, 2)]
    assert through(source("GRAY8"), picture, regions=regions).regions == (Region(0, 1, 2, 1), Region(5, 3, 1, 1))
    for wrong in (Region(0, 0, -1, 2), Region(float("nan"), 0, 1, 1)):
        with pytest.raises(ValueError, match="region 1 is no box"):
            through(source("GRAY8"), picture, regions=[Region(0, 0, 1, 1), wrong])


@pytest.mark.parametrize(
    ("pixels", "size", "copies"),
    [
        ("RGB", "width=7,height=5", (0, 1)),
        ("RGBP", "width=7,height=5", (1, 0)),
        ("RGBP", "width=7,height=1", (1, 0)),
        ("Y444_16LE", "width=7,height=5", (1, 0)),
        ("I420", "width=7,height=5", (0, 3)),
        ("YUY2", "width=6,height=5", (0, 1)),
    ],
)
def test_a_dense_copy_has_no_padding(stream, pixels, size, copies):
    _, frame = gstcuda.Pipeline(pattern(pixels, 2, size))
    before = [driver_calls(name) for name in ("cuMemcpy3DAsync", "cuMemcpy2DAsync")]
    copy = frame.dense()
    if before[0] is not None:
        assert (driver_calls("cuMemcpy3DAsync") - before[0], driver_calls("cuMemcpy2DAsync") - before[1]) == copies
    assert (copy.caps, copy.pts, contents(copy, Stream())) == (frame.caps, frame.pts, contents(frame, stream))
    assert not {*addresses(copy, stream)} & {*addresses(frame, stream)}
    for original in frame.planes + (() if pixels == "I420" else (frame,)):
        tensor = Imported(original, Stream(), copy=True)
        assert all(n == 1 or s == d for n, s, d in zip(tensor.shape, tensor.strides, dense(tensor.shape)))
        assert tensor.address != Imported(original, stream).address
        assert tensor.queue_copy()() == read(original, stream)


def test_dense_copies_are_ordered_and_reuse_their_memory(stream):
    expected = [read(frame, stream) for frame in gstcuda.Pipeline(pattern("RGBP", 40))]
    results, seen = [], set()
    for frame in gstcuda.Pipeline(pattern("RGBP", 40)):
        tensor = Imported(frame.dense(), stream)
        seen.add(tensor.address)
        results.append(tensor.queue_copy())
        del tensor
        if len(results) % 4 == 0:
            results[-1]()
    assert [result() for result in results] == expected
    assert len(seen) < 40


def test_a_frame_says_why_it_cannot_be_pickled():
    (frame,) = gstcuda.Pipeline(pattern("RGB"))
    with pytest.raises(TypeError, match="send a copy"):
        pickle.dumps(frame)


@pytest.mark.parametrize("sink", ["", "! appsink sync=false"])
def test_a_jpeg_comes_as_bytes(sink):
    require("jpegenc")
    pictures = list(gstcuda.Pipeline(f"{pattern('I420', 2, 'width=16,height=16')} ! cudadownload ! jpegenc {sink}"))
    assert [(type(jpeg), jpeg[:2], jpeg[-2:]) for jpeg in pictures] == [(bytes, b"\xff\xd8", b"\xff\xd9")] * 2


def test_h264_packets_stand_on_their_own_after_a_seek_too():
    require("h264parse")
    with gstcuda.Pipeline(f'filesrc location="{CLIP}" ! qtdemux ! h264parse') as pipeline:
        packets = list(pipeline)
        pipeline.seek(10**9)
        after = pipeline.pull(timeout=PATIENCE)
    assert len(packets) == 132 and all(packet.startswith(b"\0\0\0\1") for packet in packets)
    sequence_parameters = b"\0\0\1\x67"
    assert sequence_parameters in packets[0] and sequence_parameters in after


def test_every_unlinked_output_gets_a_sink():
    require("jpegenc")
    description = f"""{pattern("I420", 3, "width=16,height=16")} ! tee name=tee
        tee. ! queue name=frames
        tee. ! queue ! cudatensor name=batches width=4 height=4
        tee. ! ( queue ! cudadownload ! jpegenc name=pictures )"""
    with gstcuda.Pipeline(description) as pipeline:
        with pytest.raises(ValueError, match="name one appsink of these: frames, batches, pictures"):
            pipeline.pull()
        names = ("frames", "batches", "pictures")
        rounds = [[pipeline.pull(sink=name, timeout=PATIENCE) for name in names] for _ in range(4)]
    assert [(f.format, b.shape, type(p)) for f, b, p in rounds[:3]] == [("I420", (1, 3, 4, 4), bytes)] * 3
    assert rounds[3] == [None] * 3
