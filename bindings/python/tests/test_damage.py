# SPDX-License-Identifier: MPL-2.0
"""Files that are missing, cut short or damaged, or that hold no video."""

import os
import random
import shutil

import files
import gstcuda
import numpy as np
import pytest
from files import FRAMES
from support import EFFORT

pytestmark = pytest.mark.filterwarnings("ignore:.*is decoded in software")

SMALL = {"width": 16, "height": 16}


def readable(path, original):
    """Each frame is the original's, or an error that names the file. It returns those that were read."""
    video, whole, numbers = gstcuda.open(path, **SMALL), np.asarray(gstcuda.open(original, **SMALL)[:]), []
    for number in range(len(video)):
        try:
            picture = np.asarray(video[number])
        except gstcuda.Error as error:
            assert str(path) in str(error) and f"frame {number} cannot be" in str(error)
            continue
        numbers.append(files.number_of(picture))
        assert np.array_equal(picture, whole[numbers[-1]]), f"frame {number}"
    return numbers


def test_a_file_with_no_frames_says_why(tmp_path):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "junk.mp4").write_bytes(random.Random(1).randbytes(5000))
    (tmp_path / "text.mp4").write_text("<html><body>Not found</body></html>\n" * 9)
    (tmp_path / "unfinished.mp4").write_bytes(files.path("h264.mp4").read_bytes()[:3000])
    os.mkfifo(tmp_path / "pipe")
    sounds = [files.copy(f"sound.{kind}", files.made("h264-tracks.mp4"), "", "-vn") for kind in ("mp4", "mkv", "ts")]
    for path, words in [
        (tmp_path / "missing.mp4", "No such file"),
        (tmp_path, "not a regular file"),
        (tmp_path / "pipe", "not a regular file"),
        (tmp_path / "empty.mp4", "it is empty"),
        (tmp_path / "junk.mp4", "determine type"),
        (tmp_path / "text.mp4", "it has no video: it is text/html"),
        (tmp_path / "unfinished.mp4", "cut short"),
        *((sound, "it has no video") for sound in sounds),
        ("nosuchscheme://clip.mp4", "nosuchscheme"),
    ]:
        with pytest.raises(gstcuda.Error, match=words) as raised:
            gstcuda.open(path)
        assert str(raised.value).startswith(f"{path}: ")


@pytest.mark.parametrize(
    "name",
    [
        "h264-faststart.mp4",
        "h264-fragmented.mp4",
        "h264.mkv",
        "h264.ts",
        "hevc.mkv",
        "vp9.webm",
        "mjpeg.avi",
        "h264.avi",
    ],
)
def test_a_file_that_is_cut_short_gives_its_first_frames_and_then_says_so(tmp_path, name):
    original, path = files.path(name), tmp_path / name
    for share in [0.8, *(random.Random(n).uniform(0.7, 0.9) for n in range(EFFORT))]:
        path.write_bytes(original.read_bytes()[: int(original.stat().st_size * share) | 1])
        numbers = readable(path, original)
        assert numbers == list(range(len(numbers))) and FRAMES // 4 < len(numbers) < FRAMES
        with pytest.raises(gstcuda.Error, match="cut short"):
            list(gstcuda.open(path, **SMALL))


@pytest.mark.parametrize("name", ["h264.mp4", "h264-open.mp4", "hevc.mp4", "h264.mkv", "h264.ts", "hevc.ts"])
def test_frames_round_a_hole_are_read_and_those_in_it_are_refused(tmp_path, name):
    original, path = files.path(name), tmp_path / name
    data = original.read_bytes()
    for share in [0.5, *(random.Random(n).uniform(0.45, 0.6) for n in range(EFFORT))]:
        # The index of an MP4 follows its frames.
        at = int((data.rindex(b"moov") if name.endswith("mp4") else len(data)) * share)
        path.write_bytes(data[:at] + bytes(600) + data[at + 600 :])
        numbers = readable(path, original)
        assert numbers[:8] == list(range(8)) and numbers == sorted(numbers) and len(numbers) < FRAMES
        with pytest.raises(gstcuda.Error, match=name):
            list(gstcuda.open(path, **SMALL))


def test_a_file_that_has_changed_since_it_was_opened_is_refused(tmp_path):
    path = shutil.copy(files.path("vp9.webm"), tmp_path)
    video = gstcuda.open(path)
    shutil.copy(files.made("h264.mp4"), path)
    with pytest.raises(gstcuda.Error, match="vp9.webm: it has changed since it was opened"):
        video[0]
