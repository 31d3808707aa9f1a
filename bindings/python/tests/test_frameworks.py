# SPDX-License-Identifier: MPL-2.0
"""PyTorch, CuPy and JAX, on a real GPU."""

import subprocess
import sys
from pathlib import Path

import gstcuda
import numpy as np
import pytest
from support import CLIP, PATIENCE, ROOT, read, require, run

SOURCE = "appsrc caps=video/x-raw,format=RGB,width=62,height=40,framerate=25/1"
COPY = "cudatensor width=62 height=40 data-type=uint8 layout=nhwc"
WHITE = "videotestsrc num-buffers=1 pattern=white ! video/x-raw,format=RGB,width=62,height=40 ! cudaupload"
# About a fifth of a second.
SLOW = 400_000_000


@pytest.fixture
def torch():
    module = pytest.importorskip("torch")
    if not module.cuda.is_available():
        pytest.skip("PyTorch has no GPU")
    return module


@pytest.mark.parametrize("first", ["torch", "pipeline"])
def test_the_clip_reaches_a_model_with_no_host_copy(torch, first):
    require("nvh264dec")
    subprocess.run([sys.executable, Path(__file__).with_name("clip.py"), first], check=True, timeout=120)


def test_torch_and_cupy_see_the_same_memory(torch):
    cupy = pytest.importorskip("cupy")
    (frame,) = gstcuda.Pipeline(WHITE)
    tensor = torch.from_dlpack(frame)
    with cupy.cuda.Stream(non_blocking=True):
        array = cupy.from_dlpack(frame)
        assert (cupy.asnumpy(array) == 255).all()
    assert (tensor.shape, tensor.stride(), tensor.dtype) == ((40, 62, 3), (512, 3, 1), torch.uint8)
    assert (array.data.ptr, array.strides) == (tensor.data_ptr(), tensor.stride())
    del frame, array
    assert tensor.min().item() == 255


def test_work_is_ordered_with_slow_streams_on_both_sides(torch):
    picture = torch.randint(1, 256, (40, 62, 3), dtype=torch.uint8, device="cuda")
    black, pushed, seen = (torch.zeros_like(picture) for _ in range(3))
    producer, consumer = torch.cuda.Stream(), torch.cuda.Stream()
    with gstcuda.Pipeline(f"{SOURCE} ! {COPY}") as pipeline:
        # Loading the kernel would wait for the GPU, and hide a missing fence.
        pipeline.push(black)
        pipeline.pull()
        torch.cuda.synchronize()
        with torch.cuda.stream(producer):
            torch.cuda._sleep(SLOW)
            pipeline.push(pushed.copy_(picture))
        with torch.cuda.stream(consumer):
            tensor = torch.from_dlpack(pipeline.pull())
            torch.cuda._sleep(SLOW)
            seen.copy_(tensor[0])
        address, addresses = tensor.data_ptr(), set()
        del tensor
        for _ in range(8):
            pipeline.push(black)
            addresses.add(torch.from_dlpack(pipeline.pull()).data_ptr())
        torch.cuda.synchronize()
    assert address in addresses
    assert torch.equal(seen, picture)


def test_a_wrong_torch_tensor_is_refused(torch):
    right = torch.zeros((40, 62, 3), dtype=torch.uint8, device="cuda")
    with gstcuda.Pipeline(SOURCE) as pipeline:
        with pytest.raises(ValueError, match=r"shape \[39, 62, 3\]"):
            pipeline.push(right[1:])
        with pytest.raises(TypeError, match="type int32"):
            pipeline.push(right.int())


def assert_pushes(stream, convert):
    """`convert` makes another library's array of NumPy's. The floats are transposed, as a model's often are."""
    codes = np.random.default_rng(1).integers(0, 256, (40, 62, 3), np.uint8)
    floats = convert(np.ascontiguousarray(codes.swapaxes(0, 1) / 255, np.float32)).swapaxes(0, 1)
    with gstcuda.Pipeline(SOURCE) as pipeline:
        for array in (convert(codes), floats, convert(codes.transpose(2, 0, 1).copy())):
            pipeline.push(array)
            assert read(pipeline.pull(timeout=PATIENCE), stream) == codes.tobytes()


def test_cpu_tensors_are_pushed(stream):
    torch = pytest.importorskip("torch")
    assert_pushes(stream, lambda array: torch.tensor(array, requires_grad=array.dtype == np.float32))


def test_pinned_and_gpu_tensors_are_pushed(torch, stream):
    assert_pushes(stream, lambda array: torch.tensor(array).pin_memory())
    assert_pushes(stream, lambda array: torch.tensor(array).cuda())


def test_cupy_arrays_are_pushed(torch, stream):
    assert_pushes(stream, pytest.importorskip("cupy").asarray)


def test_cupy_arrays_in_managed_memory_are_pushed(torch, stream):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.using_allocator(cupy.cuda.malloc_managed):
        assert cupy.zeros(1).__dlpack_device__()[0] == 13
        assert_pushes(stream, cupy.asarray)


def test_torch_takes_a_dense_copy(torch):
    (frame,) = gstcuda.Pipeline(WHITE.replace("white", "snow").replace("RGB", "RGBP"))
    shared, copy = torch.from_dlpack(frame), torch.from_dlpack(frame.dense())
    assert copy.is_contiguous() and not shared.is_contiguous() and torch.equal(copy, shared)


def test_jax_takes_a_dense_copy_and_gives_floats(torch):
    pytest.importorskip("jax")
    script = f"""
        import gstcuda, jax.numpy as jnp
        (frame,) = gstcuda.Pipeline({WHITE!r})
        with gstcuda.Pipeline({SOURCE!r}) as pipeline:
            pipeline.push(jnp.from_dlpack(frame.dense()) / 1020)
            result = jnp.from_dlpack(pipeline.pull().dense())
        print(result.shape, result.min(), result.max())
    """
    assert run(script, XLA_PYTHON_CLIENT_PREALLOCATE="false") == "(40, 62, 3) 64 64"


def test_the_training_example_runs(torch):
    require("nvh264dec", "avdec_h264")
    command = [sys.executable, ROOT / "examples/train.py", CLIP, ROOT / "tests/data/reordered.mp4"]
    assert "epoch 2: 4 batches" in subprocess.check_output(command, text=True, timeout=120)


def test_a_writer_copies_a_tensor_that_is_drawn_on_again(torch, tmp_path):
    require("jpegenc")
    canvas = torch.zeros((3, 32, 48), dtype=torch.uint8, device="cuda")
    with gstcuda.Writer(tmp_path / "greys.avi", 25) as writer:
        for number in range(20):
            writer.write(canvas.fill_(10 * number))
    greys = torch.from_dlpack(gstcuda.open(tmp_path / "greys.avi", format="GRAY8")[:])
    assert (greys[:, 16, 24].cpu() - 10 * torch.arange(20)).abs().max() <= 1
