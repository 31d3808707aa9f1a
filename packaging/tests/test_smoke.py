# SPDX-License-Identifier: MPL-2.0
"""The same jobs with either kind of package, in a root file system that has nothing else."""

import shlex
import subprocess

import pytest
from conftest import CLIP

WIDTH, HEIGHT = 320, 180
RGB = f"video/x-raw,format=RGB,width={WIDTH},height={HEIGHT}"
DEVICE = "video/x-raw(memory:CUDAMemory)"


@pytest.fixture(params=["wheels", "deb"])
def launch(request):
    """Runs a launch line into a file, and returns the file's bytes."""
    root = request.getfixturevalue(f"with_{request.param}")
    program = [*root.gstcuda, "launch"] if request.param == "wheels" else ["gst-launch-1.0"]

    def run(line):
        (root.folder / "out").unlink(missing_ok=True)
        root.run(*program, "-q", *shlex.split(line), "!", "filesink", "location=/out")
        return (root.folder / "out").read_bytes()

    return run


def on_the_host(line, data=b""):
    command = ["gst-launch-1.0", "-q", *shlex.split(line), "!", "fdsink"]
    return subprocess.run(command, input=data, capture_output=True, check=True).stdout


def test_the_clip_becomes_a_png_with_a_caption(launch):
    png = launch(
        f"filesrc location=/clip.mp4 ! decodebin ! cudaupload ! cudaconvert ! {DEVICE},width={WIDTH},height={HEIGHT}"
        " ! textoverlay text='Big Buck Bunny' font-desc='Sans 40' ! cudaoverlay ! cudaconvert ! cudadownload"
        f" ! {RGB} ! pngenc snapshot=true"
    )
    # In GStreamer 1.22, a few more frames follow the snapshot.
    picture = on_the_host(f"fdsrc ! pngdec ! {RGB}", png)[: WIDTH * HEIGHT * 3]
    plain = on_the_host(
        f"filesrc location={shlex.quote(str(CLIP))} ! decodebin ! videoconvert ! video/x-raw,format=RGB"
        f" ! videoscale method=bilinear2 ! {RGB} ! identity eos-after=2"
    )[: WIDTH * HEIGHT * 3]
    assert len(picture) == len(plain) == WIDTH * HEIGHT * 3
    half = len(plain) // 2
    # The CPU's filters are not ours, so this only tells the frame from another picture.
    assert sum(abs(a - b) for a, b in zip(picture[:half], plain[:half], strict=True)) / half < 3
    white = [at for at in range(0, len(plain), 3) if min(picture[at : at + 3]) > 230 and min(plain[at : at + 3]) < 200]
    assert len(white) > 300
    assert min(white) > half


def test_repacking_loses_nothing(launch):
    bars = "videotestsrc num-buffers=2 ! video/x-raw,format=I420,width=72,height=50"
    there_and_back = f"cudaconvert ! {DEVICE},format=NV12 ! cudaconvert ! {DEVICE},format=I420"
    assert launch(f"{bars} ! cudaupload ! {there_and_back} ! cudadownload ! video/x-raw") == launch(bars)


def test_a_wall_places_its_inputs(launch):
    def tile(colour):
        return f"videotestsrc num-buffers=1 pattern={colour} ! video/x-raw,format=RGBA,width=8,height=4 ! cudaupload"

    wall = launch(
        f"{tile('red')} ! wall.sink_0 {tile('blue')} ! wall.sink_1 cudacompositor name=wall sink_1::xpos=8"
        " ! cudadownload ! video/x-raw,format=RGBA"
    )
    assert wall == (bytes([255, 0, 0, 255]) * 8 + bytes([0, 0, 255, 255]) * 8) * 4
