# SPDX-License-Identifier: MPL-2.0
"""`gstcuda.Writer`, and the files that pipelines write. FFmpeg reads them."""

import os

import files
import gstcuda
import numpy as np
import pytest
from files import HEIGHT, WIDTH, number_of, numbered, reference
from support import PATIENCE, require, run, source

pytestmark = pytest.mark.filterwarnings("ignore:.*is decoded in software")

ENCODE = "cudaconvert ! cudadownload ! video/x-raw,format=I420 ! jpegenc ! qtmux"


def numbers_in(path, size=(WIDTH, HEIGHT)):
    return [number_of(frame.reshape(size[1], size[0], 3)) for frame in reference(path)[0]]


@pytest.mark.parametrize(
    ("suffix", "codec", "encoders"),
    [
        ("mp4", None, ["vp9enc"]),
        ("MKV", "h264", ["x264enc", "openh264enc"]),
        ("ts", "hevc", ["x265enc"]),
        ("webm", None, ["vp9enc"]),
        ("mp4", "av1", ["av1enc"]),
        ("avi", None, ["jpegenc"]),
    ],
)
def test_what_is_written_plays_in_its_colours_and_at_its_rate(tmp_path, suffix, codec, encoders):
    require(*encoders)
    path, frames, canvas = tmp_path / f'a "b" ! c\\.{suffix}', numbered(count=6), np.empty((HEIGHT, WIDTH, 3), np.uint8)
    with gstcuda.Writer(path, 30000 / 1001, codec=codec) as writer:
        for number, frame in enumerate(frames):
            canvas[:] = frame
            writer.write(canvas.transpose(2, 0, 1) / 255 if number % 2 else canvas)
    written, times = reference(path)
    assert numbers_in(path) == list(range(6)) and np.abs(written.astype(int) - frames.reshape(6, -1)).mean() < 2.5
    assert np.abs(times - np.arange(6) * 1001e9 / 30000).max() < 10**6


def test_frames_of_a_video_and_odd_sizes_are_written(tmp_path):
    video = gstcuda.open(files.path("vp9.webm"), width=81, height=73, format="BGR")
    with gstcuda.Writer(tmp_path / "reversed.mp4", video.fps) as writer:
        for number in range(9, 3, -1):
            writer.write(video[number])
        with pytest.raises(ValueError, match="write each picture"):
            writer.write(video[:2])
    assert numbers_in(tmp_path / "reversed.mp4", (80, 72)) == [9, 8, 7, 6, 5, 4]
    assert (
        np.abs(reference(tmp_path / "reversed.mp4")[0][0] - np.asarray(video[9], int)[:72, :80, ::-1].ravel()).mean()
        < 3
    )
    with pytest.raises(ValueError, match="reversed.mp4 is closed"):
        writer.write(video[0])


def test_a_writer_that_is_left_open_is_finished_at_exit(tmp_path):
    require("vp9enc")
    run(f"""
        import gstcuda, numpy
        writer = gstcuda.Writer({str(tmp_path / "left.mp4")!r}, 25)
        for _ in range(3):
            writer.write(numpy.zeros((32, 48), "uint8"))
    """)
    assert len(reference(tmp_path / "left.mp4")[0]) == 3


def test_a_writer_says_what_is_wrong(tmp_path):
    require("vp9enc")
    for name, fps, codec, words in [
        ("a.gif", 25, None, "must end in"),
        ("a.webm", 25, "h264", "takes vp9, av1"),
        ("a.mp4", 0, None, "fps is 0"),
    ]:
        with pytest.raises(ValueError, match=words):
            gstcuda.Writer(tmp_path / name, fps, codec=codec)
    assert not os.listdir(tmp_path)
    with pytest.raises(FileNotFoundError, match="missing"):
        gstcuda.Writer(tmp_path / "missing/a.mp4", 25)
    with gstcuda.Writer(tmp_path / "a.mp4", 25) as writer, pytest.raises(ValueError, match="is not one picture"):
        writer.write(numbered(count=2))
    (tmp_path / "full.webm").symlink_to("/dev/full")
    with pytest.raises(gstcuda.Error, match="full.webm.*space"), gstcuda.Writer(tmp_path / "full.webm", 25) as writer:
        writer.write(numbered(count=1)[0])


def test_leaving_with_finishes_a_file_of_all_that_was_pushed(tmp_path):
    require("qtmux")
    branches = f"tee name=t t. ! queue name=unread t. ! queue ! {ENCODE} ! filesink location={tmp_path / 'a.mov'}"
    with gstcuda.Pipeline(f"{source('RGB', WIDTH, HEIGHT)} ! {branches}") as pipeline:
        for frame in numbered(count=12):
            pipeline.push(frame)
    assert numbers_in(tmp_path / "a.mov") == list(range(12))


@pytest.mark.parametrize("kind", ["endless", "file", "camera"])
def test_so_it_does_where_a_source_has_more(tmp_path, kind):
    require("qtmux")
    camera = f"videotestsrc is-live={kind == 'camera'} ! video/x-raw,width=32,height=32 ! cudaupload"
    start = {
        "endless": camera,
        "camera": "cudacompositor name=wall ! video/x-raw(ANY),format=I420,width=32,height=32,framerate=30/1",
    }.get(kind)
    start = start or f"filesrc location={files.path('vp9.webm')} ! decodebin ! cudaupload"
    branches = f"tee name=t t. ! queue max-size-buffers=1 t. ! queue ! {ENCODE} ! filesink async=false location={tmp_path / 'a.mov'}"
    with gstcuda.Pipeline(f"{start} ! {branches}") as pipeline:
        if kind == "camera":
            pipeline.add(camera, to="wall")
        for _ in range(3):
            pipeline.pull(timeout=PATIENCE)
    assert len(reference(tmp_path / "a.mov")[0]) >= 3
