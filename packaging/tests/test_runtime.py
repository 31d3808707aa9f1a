# SPDX-License-Identifier: MPL-2.0
"""The runtime wheel, where there is no other GStreamer."""

import re
import shlex
import zipfile

import pytest
from conftest import package


def test_every_plugin_loads(with_wheels):
    assert "Total count: 0 blacklisted files" in with_wheels.run(*with_wheels.gstcuda, "inspect", "-b")
    listed = set(re.findall(r"(?m)^\w+: +([\w-]+):", with_wheels.run(*with_wheels.gstcuda, "inspect")))
    assert listed >= {
        *("qtdemux", "matroskademux", "tsdemux", "avidemux", "h264parse", "h265parse", "vp9parse", "av1parse"),
        *("jpegparse", "rtspsrc", "rtph264depay", "v4l2src", "clockoverlay", "avdec_h265", "cudatensor"),
    }
    assert "libgstnvcodec.so" in with_wheels.run(*with_wheels.gstcuda, "inspect", "nvcodec")


def test_the_doctor_converts_a_frame(with_wheels):
    report = with_wheels.run(*with_wheels.gstcuda, "doctor")
    assert "from the runtime wheel" in report
    assert "Decodes     in software: H.264, HEVC, AV1, VP9" in report
    assert "with the right pixels" in report


@pytest.mark.parametrize(
    "encoder",
    ["openh264enc ! h264parse ! mp4mux", "vp9enc deadline=1 ! webmmux", "av1enc cpu-used=8 ! matroskamux"],
)
def test_what_the_software_encodes_it_decodes(with_wheels, encoder):
    source = "videotestsrc num-buffers=3 pattern=white ! video/x-raw,format=I420,width=64,height=64"
    for line in (
        f"{source} ! {encoder} ! filesink location=/video",
        "filesrc location=/video ! decodebin ! videoconvert ! video/x-raw,format=RGB ! filesink location=/out",
    ):
        with_wheels.run(*with_wheels.gstcuda, "launch", "-q", *shlex.split(line))
    frames = (with_wheels.folder / "out").read_bytes()
    assert len(frames) == 3 * 64 * 64 * 3
    assert min(frames) > 245


def test_python_pulls_the_clip(with_wheels):
    line = "filesrc location=/clip.mp4 ! decodebin ! cudaupload ! cudatensor width=32 height=16"
    script = f"import gstcuda; print(gstcuda.Pipeline({line!r}).pull().shape)"
    assert with_wheels.run(with_wheels.python, "-c", script) == "(1, 3, 16, 32)\n"


def test_each_library_comes_with_its_licence_and_source():
    with zipfile.ZipFile(package("gstcuda_runtime-*.whl")) as wheel:
        notices = wheel.read(next(name for name in wheel.namelist() if name.endswith("NOTICES"))).decode()
    index = notices.partition("\n=====")[0].strip().split("\n\n")
    assert len(index) > 20
    assert all(re.search(r"\n  Licence: \S.*\n  Source: https?://", entry) for entry in index)
    assert "GNU LESSER GENERAL PUBLIC LICENSE" in notices
