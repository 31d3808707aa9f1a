#!/usr/bin/env python3
# SPDX-License-Identifier: MPL-2.0
"""Compare rscudadeinterlace and the converter's LUTs with FFmpeg's filters, on progressive videos.

Needs gst-launch-1.0 with the plugin on its path, numpy, and FFmpeg 5.1 or later with ffprobe and the zscale filter.

Each video is interlaced, with a field from each frame, and deinterlaced again. The figures are the
PSNR of all planes against the original. Fails if a method is more than 0.2 dB behind FFmpeg's, or
if a LUT's result is more than 0.6 of a step from lut3d's on floats.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Codes = NDArray[np.uint8]
Size = tuple[int, int]

MOST_BEHIND = 0.2
STILL_FRAMES = 8
INTERLACE = "interlace=scan=tff:lowpass=off"


def ffmpeg(video: Path, filters: str, pixels: str, frames: int) -> Codes:
    command = ["ffmpeg", "-v", "error", "-i", str(video), "-vf", filters, "-fps_mode", "passthrough"]
    command += ["-frames:v", str(frames), "-pix_fmt", pixels, "-f", "rawvideo", "-"]
    return np.frombuffer(subprocess.run(command, check=True, capture_output=True).stdout, np.uint8)


def plugin(source: Codes, layout: str, size: Size, element: str, folder: Path) -> Codes:
    source.tofile(folder / "source.raw")
    steps = f"! rawvideoparse {layout} width={size[0]} height={size[1]} ! rscudaupload ! {element}"
    command = ["gst-launch-1.0", "-q", "filesrc", "location=source.raw", *steps.split()]
    command += ["!", "rscudadownload", "!", "video/x-raw", "!", "filesink", "location=result.raw"]
    subprocess.run(command, check=True, cwd=folder)
    return np.fromfile(folder / "result.raw", np.uint8)


def size_of(video: Path) -> Size:
    """Return the largest size within the video's whose rows need no padding."""
    command = ["ffprobe", "-v", "error", "-select_streams", "v:0", "-show_entries", "stream=width,height"]
    text = subprocess.run([*command, "-of", "csv=p=0", str(video)], check=True, capture_output=True, text=True).stdout
    width, height = text.split(",")[:2]
    return int(width) // 8 * 8, int(height) // 4 * 4


def psnr(got: Codes, original: Codes) -> float:
    squares = np.mean(np.square(got.astype(np.float32) - original[: got.size]), dtype=np.float64)
    return float(10 * np.log10(255**2 / squares)) if squares else float("inf")


def compare_deinterlacers(video: Path, frames: int, still: bool, folder: Path) -> bool:
    size = size_of(video)
    cut = f"format=yuv420p,crop={size[0]}:{size[1]}:0:0,trim=end_frame={1 if still else frames}"
    if still:
        cut, frames = f"{cut},loop={STILL_FRAMES - 1}:1", STILL_FRAMES
    cut += ",setpts=N/FRAME_RATE/TB,setfield=prog"
    original, woven = (ffmpeg(video, filters, "yuv420p", frames) for filters in (cut, f"{cut},{INTERLACE}"))
    layout = "format=i420 interlaced=true top-field-first=true"
    cells, good = [f"{video.name}{', still' if still else ''}"], True
    for method in ("bwdif", "yadif", "linear"):
        ours = plugin(woven, layout, size, f"rscudadeinterlace method={method}", folder)
        good &= ours.size == 2 * woven.size
        cells.append(f"{psnr(ours, original):.2f}")
        if method != "linear":
            theirs = ffmpeg(video, f"{cut},{INTERLACE},{method}=mode=send_field:parity=tff", "yuv420p", frames)
            good &= psnr(ours, original) >= psnr(theirs, original) - MOST_BEHIND
            cells.append(f"{psnr(theirs, original):.2f}")
    print("|", " | ".join(cells), "|", flush=True)
    return good


def compare_luts(video: Path, points: int, folder: Path) -> bool:
    """Run lut3d on floats, since on integers it truncates."""
    blue, green, red = np.mgrid[0:points, 0:points, 0:points].reshape(3, -1) / (points - 1)
    rows = np.stack([np.sin(1.5 * red + 0.3 * green * blue), green**0.6 * (1 - 0.3 * red), (blue + red**2) / 2], 1)
    np.savetxt(folder / "look.cube", rows, "%.6f", header=f"LUT_3D_SIZE {points}", comments="")
    size = size_of(video)
    cut = f"crop={size[0]}:{size[1]}:0:0,format=gbrp"
    ours = plugin(ffmpeg(video, cut, "gbrp", 2), "format=gbr", size, "rscudaconvert lut=look.cube", folder)
    look = f"lut3d={folder / 'look.cube'}:interp=tetrahedral"
    exact = ffmpeg(video, f"{cut},zscale,format=gbrpf32le,{look}", "gbrpf32le", 2).view("<f4") * 255
    truncated = ffmpeg(video, f"{cut},{look}", "gbrp", 2)
    errors = [np.abs(ours - theirs.astype(np.float32)).max() for theirs in (exact, truncated)]
    print(f"| {video.name}, {points} points | {errors[0]:.3f} | {errors[1]:.0f} |", flush=True)
    return bool(errors[0] <= 0.6 and errors[1] <= 1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("videos", type=Path, nargs="+")
    parser.add_argument("--frames", type=int, default=60, help="of each video")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        print("| dB | `bwdif` | FFmpeg's | `yadif` | FFmpeg's | `linear` |\n|---|--:|--:|--:|--:|--:|")
        good = [
            compare_deinterlacers(video, arguments.frames, still, folder)
            for video in arguments.videos
            for still in (False, True)
        ]
        print("\n| Largest difference, in 8-bit steps | `lut3d` on floats | `lut3d` on 8 bits |\n|---|--:|--:|")
        good += [compare_luts(video, points, folder) for video in arguments.videos for points in (17, 33, 65)]
    return 0 if all(good) else 1


if __name__ == "__main__":
    sys.exit(main())
