# SPDX-License-Identifier: MPL-2.0
"""NumPy's side: downloads, host frames, caps from a tensor's shape, and boxes and slots as arrays."""

import zlib

import gstcuda
import numpy as np
import pytest
from driver import TYPES, Imported, Tensor
from gstcuda import Region
from support import PATIENCE, noise, source, through

TO_RGB = "cudaconvert ! video/x-raw(memory:CUDAMemory),format=RGB"


def picture(*shape):
    return np.frombuffer(noise(int(np.prod(shape))), np.uint8).reshape(shape)


@pytest.mark.parametrize("tail", ["", "! cudadownload", "! cudadownload ! queue ! appsink"])
@pytest.mark.parametrize(("pixels", "shape"), [("RGB", (5, 7, 3)), ("RGBP", (3, 5, 7)), ("GRAY8", (5, 7))])
def test_numpy_takes_a_frame_from_either_memory(pixels, shape, tail):
    frame = through(f"{source(pixels, 7, 5)} {tail}", picture(*shape), regions=[Region(1, 1, 2, 2)])
    assert (frame.__dlpack_device__(), frame.width, frame.height) == ((1, 0) if tail else (2, 0), 7, 5)
    array = np.asarray(frame)
    assert np.array_equal(array, picture(*shape)) and array.flags.c_contiguous
    array[:] = 0
    assert np.array_equal(np.asarray(frame.dense(), np.float32), picture(*shape))
    again = through("appsrc", frame)
    assert (again.__dlpack_device__(), again.regions) == ((2, 0), (Region(1, 1, 2, 2),))
    assert np.array_equal(again, picture(*shape))
    if tail:
        assert np.array_equal(np.from_dlpack(frame), picture(*shape))
        assert np.shares_memory(frame.__array__(copy=False), np.from_dlpack(frame))
    else:
        with pytest.raises(ValueError, match="without a copy"):
            frame.__array__(copy=False)


def test_planes_batches_and_cpu_elements_reach_numpy():
    planes = picture(4, 6), picture(2, 3, 2)
    assert all(map(np.array_equal, through(source("NV12"), *planes).planes, planes))
    for tail in ("", "! cudadownload"):
        batch = through(f"{source('RGB')} ! cudatensor width=6 height=4 data-type=float16 {tail}", picture(4, 6, 3))
        assert (np.asarray(batch).dtype, batch.width, batch.height, len(batch.slots)) == (np.float16, 6, 4, 1)
        assert np.allclose(np.asarray(batch)[0], picture(4, 6, 3).transpose(2, 0, 1) / 255, atol=1e-3)
    (frame,) = gstcuda.Pipeline("videotestsrc num-buffers=1 pattern=white ! video/x-raw,format=RGB,width=7,height=5")
    assert np.array_equal(frame, np.full((5, 7, 3), 255))


def test_bfloat16_goes_out_comes_in_and_is_widened_for_numpy(stream):
    batch = through(f"{source('RGB')} ! cudatensor width=6 height=4 data-type=bfloat16", picture(4, 6, 3))
    assert (batch.dtype, Imported(batch, stream).type) == ("bfloat16", TYPES["bfloat16"])
    wide = np.asarray(batch)
    assert wide.dtype == np.float32 and np.allclose(wide[0], picture(4, 6, 3).transpose(2, 0, 1) / 255, 2**-8, 1e-6)
    tensor = Tensor(stream, (wide.view(np.uint32) >> 16).astype(np.uint16).tobytes(), wide.shape, "bfloat16")
    caps = "tensor/strided,type=bfloat16,dims-order=row-major,dims=<1,3,4,6>"
    assert np.array_equal(through(f'appsrc caps="{caps}"', tensor), wide)


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("size", [(8, 6), (3, 6), (8, 3)])
def test_a_batch_knows_the_size_of_its_slots(layout, size):
    tensor = f"cudatensor width={size[0]} height={size[1]} layout={layout} add-borders=false"
    batch = through(f"{source('RGB')} ! {tensor}", picture(4, 6, 3))
    assert (batch.width, batch.height) == size


@pytest.mark.parametrize(
    "caps",
    [
        "",
        "caps=video/x-raw,framerate=5/1",
        "caps=video/x-raw,format=RGB",
        "caps=video/x-raw,format=RGBP,width=7,height=5",
    ],
)
def test_a_tensor_gives_its_caps_and_has_its_channels_first_or_last(caps):
    last = picture(5, 7, 3)
    first = last.transpose(2, 0, 1)
    for tensors in ([last, first, first / 255], [first / 255, last]):
        with gstcuda.Pipeline(f"appsrc {caps} ! {TO_RGB}") as pipeline:
            for tensor in tensors:
                pipeline.push(tensor)
                assert np.array_equal(pipeline.pull(timeout=PATIENCE), last)
            with pytest.raises(ValueError, match="is needed for"):
                pipeline.push(picture(6, 7, 3))


def test_other_formats_are_told_and_a_doubtful_shape_is_refused():
    for tensor, pixels in [
        (picture(5, 7), "GRAY8"),
        (picture(1, 5, 7), "GRAY8"),
        (picture(5, 7, 1).astype(np.uint16), "GRAY16_LE"),
        (picture(4, 5, 7), "RGBA"),
    ]:
        frame = through("appsrc", tensor)
        assert (frame.format, frame.width, frame.height) == (pixels, 7, 5)
    assert through("appsrc caps=video/x-raw,format=NV12", picture(4, 6), picture(2, 3, 2)).width == 6
    assert through("appsrc caps=video/x-raw,format=RGB", picture(3, 5, 3)).height == 3
    for shape in [(3, 5, 3), (5, 7, 2), (2, 5, 7, 3)]:
        with pytest.raises(ValueError, match="does not tell its format and size"):
            through("appsrc", picture(*shape))


def test_boxes_go_in_and_come_out_as_arrays():
    boxes = np.array([[10, 4, 30, 12], [0, 0, 2, 2]], np.float32)
    frame = through(
        "appsrc",
        picture(40, 60, 3),
        boxes=boxes,
        labels=np.array([17.0, 3.0]),
        scores=[0.75, np.nan],
        tracks=np.array([2**40, -1]),
    )
    assert frame.regions == (Region(10, 4, 20, 8, "17", 0.75, 2**40), Region(0, 0, 2, 2, "3"))
    assert np.array_equal(frame.boxes, boxes) and np.array_equal(frame.scores, [0.75, np.nan], equal_nan=True)
    assert (frame.labels.tolist(), frame.tracks.tolist()) == (["17", "3"], [2**40, -1])
    arrays = {name: getattr(frame, name) for name in ("boxes", "labels", "scores", "tracks")}
    assert through("appsrc", picture(40, 60, 3), **arrays).regions == frame.regions
    assert through("appsrc", frame, boxes=np.zeros((0, 4))).boxes.shape == (0, 4)
    for wrong, words in [
        ({"boxes": boxes, "scores": [1]}, "2 boxes, but 1 scores"),
        ({"boxes": boxes[0]}, r"shape \(N, 4\)"),
        ({"boxes": [[5, 5, 2, 2]]}, "is no box"),
        ({"labels": ["a"]}, "need boxes"),
    ]:
        with pytest.raises(ValueError, match=words):
            through("appsrc", frame, **wrong)


def test_geometry_has_what_the_slots_have():
    tensor = "cudatensor width=4 height=4 batch-mode=regions batch-size=3 video-direction=180"
    batch = through(f"appsrc ! {tensor}", picture(16, 24), pts=80, boxes=[[3, 5, 11, 9], [0, 0, 4, 4]])
    geometry = batch.geometry
    assert geometry["picture"][:2].tolist() == [list(slot.picture) for slot in batch.slots[:2]]
    assert geometry["source"].tolist() == [[3, 5, 8, 4], [0, 0, 4, 4], [0, 0, 0, 0]]
    columns = [geometry[name].tolist() for name in ("valid", "pad", "pts", "running_time", "region", "direction")]
    assert columns == [[True, True, False], [0, 0, -1], [80, 80, -1], [80, 80, -1], [0, 1, -1], [2, 2, 0]]


@pytest.mark.parametrize("tail", ["", "! cudadownload"])
def test_a_frame_of_any_format_shows_as_a_picture_in_a_notebook(tail):
    frame = through(f"{source('NV12')} {tail}", picture(4, 6), picture(2, 3, 2))
    png = frame._repr_png_()
    rows = np.frombuffer(zlib.decompress(png[png.index(b"IDAT") + 4 :]), np.uint8).reshape(4, -1)
    assert png.startswith(b"\x89PNG") and png[16:24] == bytes([0, 0, 0, 6, 0, 0, 0, 4]) and not rows[:, 0].any()
    expected = through("appsrc ! cudatensor width=6 height=4 layout=nhwc data-type=uint8", frame)
    assert np.array_equal(rows[:, 1:].ravel(), np.ravel(expected)) and expected._repr_png_() is None
