# SPDX-License-Identifier: MPL-2.0
"""Frames out and tensors in, through DLPack."""

import struct

import gstcuda
import pytest
from driver import TYPES, Imported, Stream, Tensor, VersionedTensor
from support import noise, read, source


@pytest.mark.parametrize(
    ("pixels", "dtype", "shape", "strides"),
    [
        ("RGB", "uint8", (4, 6, 3), (512, 3, 1)),
        ("BGRx", "uint8", (4, 6, 4), (512, 4, 1)),
        ("RGBP", "uint8", (3, 4, 6), (2048, 512, 1)),
        ("GRAY16_LE", "uint16", (4, 6), (256, 1)),
        ("YUY2", "uint8", (4, 12), (512, 1)),
    ],
)
def test_a_frame_has_its_true_shape_and_strides(stream, pixels, dtype, shape, strides):
    (frame,) = gstcuda.Pipeline(
        f"videotestsrc num-buffers=1 ! video/x-raw,format={pixels},width=6,height=4 ! cudaupload"
    )
    tensor = Imported(frame, stream)
    assert (frame.format, frame.pts, frame.dtype, frame.shape, frame.slots) == (pixels, 0, dtype, shape, ())
    assert (tensor.type, tensor.shape, tensor.strides) == (TYPES[dtype], shape, strides)


def test_pushed_planes_come_out_as_the_same_memory(stream):
    planes = Tensor(stream, noise(24), (4, 6)), Tensor(stream, noise(12), (2, 3, 2))
    with gstcuda.Pipeline(source("NV12")) as pipeline:
        pipeline.push(*planes, pts=7)
        frame = pipeline.pull()
    assert frame.pts == 7
    assert [Imported(plane, stream).address for plane in frame.planes] == [plane.address for plane in planes]
    assert [read(plane, Stream()) for plane in frame.planes] == [noise(24), noise(12)]
    with pytest.raises(BufferError, match=r"NV12 frame is not one array.*\(4, 6\), \(2, 3, 2\)"):
        frame.__dlpack__()


def test_a_pushed_tensor_is_converted_and_given_back(stream):
    data = noise(3 * 4 * 8)
    tensor = Tensor(stream, data, (3, 4, 6), strides=(32, 8, 1))
    with gstcuda.Pipeline(f"{source('RGBP')} ! cudaconvert ! video/x-raw(memory:CUDAMemory),format=RGB") as pipeline:
        pipeline.push(tensor)
        pipeline.push(tensor)
        pipeline.end()
        frames = list(pipeline)
    assert [frame.pts for frame in frames] == [0, 40_000_000]
    expected = bytes(data[c * 32 + y * 8 + x] for y in range(4) for x in range(6) for c in range(3))
    assert read(frames[0], Stream()) == expected
    assert tensor.deleted == 2


def test_a_pipeline_may_end_in_a_sink_of_its_own(stream, tmp_path):
    sink = f"cudadownload ! video/x-raw ! filesink location={tmp_path / 'out'}"
    with gstcuda.Pipeline(f"{source('RGBA')} ! {sink}") as pipeline:
        for _ in range(40):
            pipeline.push(Tensor(stream, noise(96), (4, 6, 4)))
        pipeline.end()
        pipeline.wait()
    assert (tmp_path / "out").read_bytes() == noise(96) * 40


def test_a_batch_outlives_its_pipeline_and_describes_its_slots(stream):
    branch = "videotestsrc num-buffers={} pattern=white ! video/x-raw,width=16,height=8 ! cudaupload ! batch."
    description = f"cudatensor name=batch width=4 height=4 std=<0.5,0.5,0.5> {branch.format(2)} {branch.format(1)}"
    with gstcuda.Pipeline(description) as pipeline:
        _, batch = pipeline
        assert pipeline.stats("batch")["frames"] == 3
    assert (batch.shape, batch.dtype, batch.format) == ((2, 3, 4, 4), "float32", None)
    assert batch.slots == (
        gstcuda.Slot("sink_0", True, 33_333_333, 33_333_333, gstcuda.Rect(0, 1, 4, 2), gstcuda.Rect(0, 0, 16, 8)),
        gstcuda.Slot("sink_1", False, None, None, None, None),
    )
    tensor = Imported(batch, stream)
    del batch, pipeline
    expected = ([0] * 4 + [2] * 8 + [0] * 4) * 3 + [0] * 48
    assert struct.unpack("96f", tensor.queue_copy()()) == pytest.approx(expected, abs=1e-4)


def test_a_frame_is_not_overwritten_under_queued_work(stream):
    other = Stream()
    with gstcuda.Pipeline(f"{source('RGB')} ! cudatensor width=6 height=4 data-type=uint8 layout=nhwc") as pipeline:
        pipeline.push(Tensor(other, noise(72), (4, 6, 3)))
        tensor = Imported(pipeline.pull(), stream)
        address, result = tensor.address, tensor.queue_copy()
        del tensor
        addresses = set()
        for _ in range(8):
            pipeline.push(Tensor(other, bytes(72), (4, 6, 3)))
            tensor = Imported(pipeline.pull(), other)
            addresses.add(tensor.address)
            assert tensor.queue_copy()() == bytes(72)
        assert address in addresses
        assert result() == noise(72)


def test_each_consumer_gets_the_capsule_that_it_knows(stream):
    (frame,) = gstcuda.Pipeline("videotestsrc num-buffers=1 ! video/x-raw,format=RGB,width=6,height=4 ! cudaupload")
    old, new, copy = Imported(frame, stream, None), Imported(frame, stream, (2, 0)), Imported(frame, stream, copy=True)
    assert (old.address, old.shape, old.strides) == (new.address, new.shape, new.strides)
    assert (tuple(new.managed.version), new.managed.flags, copy.managed.flags) == ((1, 0), 0, 2)
    assert '"dltensor"' in repr(frame.__dlpack__(max_version=(0, 8)))


@pytest.mark.parametrize("kind", [Tensor, VersionedTensor])
@pytest.mark.parametrize("device", [(2, 0), (13, 0)], ids=["device", "managed"])
def test_both_capsules_and_managed_memory_are_taken(stream, kind, device):
    tensor = kind(stream, noise(24), (4, 6), device=device)
    with gstcuda.Pipeline(source("GRAY8")) as pipeline:
        pipeline.push(tensor)
        frame = pipeline.pull()
    assert (Imported(frame, stream).address, read(frame, stream)) == (tensor.address, noise(24))


def test_a_later_major_version_is_refused_and_given_back(stream):
    tensor = VersionedTensor(stream, noise(24), (4, 6))
    tensor.version = (2, 1)
    with gstcuda.Pipeline(source("GRAY8")) as pipeline, pytest.raises(BufferError, match="DLPack 2.1"):
        pipeline.push(tensor)
    assert tensor.deleted == 1


@pytest.mark.parametrize("version", [None, (1, 0)])
def test_a_capsule_that_nobody_takes_frees_its_frame(stream, version):
    tensor = Tensor(stream, bytes(24), (4, 6))
    with gstcuda.Pipeline(source("GRAY8")) as pipeline:
        pipeline.push(tensor)
        capsule = pipeline.pull().__dlpack__(stream=-1, max_version=version)
    del pipeline
    assert tensor.deleted == 0
    del capsule
    assert tensor.returned.wait(60) and tensor.deleted == 1


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"shape": (3, 4, 6)}, ValueError, r"shape \[3, 4, 6\], but \[4, 6, 3\]"),
        ({"dtype": "float32"}, TypeError, "type float32, but uint8"),
        ({"device": (10, 0)}, ValueError, "on a device of DLPack type 10, but the pipeline is on CUDA device 0"),
        ({"device": (2, 1)}, ValueError, "on CUDA device 1, but"),
        ({"strides": (6, 1, 24)}, ValueError, r"strides \[6, 1, 24\], but its rows must be contiguous"),
    ],
)
def test_a_wrong_tensor_is_refused(stream, arguments, error, words):
    tensor = Tensor(stream, bytes(288), **{"shape": (4, 6, 3), **arguments})
    with gstcuda.Pipeline(source("RGB")) as pipeline, pytest.raises(error, match=words):
        pipeline.push(tensor)
    assert tensor.deleted == ("device" not in arguments)


def test_other_misuse_is_named(stream):
    with gstcuda.Pipeline(source("NV12")) as pipeline:
        with pytest.raises(TypeError, match="list is not a DLPack tensor"):
            pipeline.push([1])
        with pytest.raises(ValueError, match="a tensor for each plane"):
            pipeline.push(Tensor(stream, bytes(36), (6, 6)))
        with pytest.raises(ValueError, match="no appsink is called other"):
            pipeline.pull(sink="other")
    with pytest.raises(TypeError, match="Gst.Sample is needed"):
        gstcuda.Frame(object())
    (frame,) = gstcuda.Pipeline("videotestsrc num-buffers=1 ! video/x-raw,format=RGB ! cudaupload")
    with pytest.raises(BufferError, match="on CUDA device 0"):
        frame.__dlpack__(dl_device=(1, 0), copy=False)
