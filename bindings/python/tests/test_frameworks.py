# SPDX-License-Identifier: MPL-2.0
"""PyTorch and CuPy, on a real GPU."""

import subprocess
import sys
from pathlib import Path

import gstcuda
import pytest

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
    try:
        gstcuda.Pipeline("fakesrc num-buffers=0 ! nvh264dec ! fakesink").close()
    except ValueError as error:
        pytest.skip(str(error))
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
        with pytest.raises(TypeError, match="type float16"):
            pipeline.push(right.half())
        with pytest.raises(ValueError, match="on the CPU"):
            pipeline.push(right.cpu())
