#!/usr/bin/env python3
# SPDX-License-Identifier: MPL-2.0
"""Compare rscudaconvert's scaling with Pillow's and OpenCV's, on frames of a real video.

Needs gst-launch-1.0 with the plugin on its path, and numpy, pillow and opencv-python-headless.

Pillow differs in three known ways. The "plain" columns show them all, and the others remove them:

- Where a filter overhangs the frame it renormalises the weights, and the plugin clamps the taps.
  "padded" gives it a frame whose edges are repeated.
- Its rounding errors decide nearest-neighbour ties. "padded" nudges them to the higher index.
- It rounds and clips its first pass to 8 bits. "floats" gives it a float image.

Fails if a column marked * is more than 2 steps off.
"""

import argparse
import math
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

Pixels = NDArray[np.uint8]
Size = tuple[int, int]

LIMIT = 2
RATIOS = [Fraction(ratio) for ratio in ("1/4", "3/10", "1/2", "4/5", "3/2", "2")]
FRAME_SPACING = 40
# Each method's name in Pillow, and its radius in samples.
FILTERS = {
    "nearest-neighbour": (Image.Resampling.NEAREST, 0),
    "area": (Image.Resampling.BOX, 1),
    "bilinear": (Image.Resampling.BILINEAR, 1),
    "catrom": (Image.Resampling.BICUBIC, 2),
    "lanczos": (Image.Resampling.LANCZOS, 3),
}


def launch(*pipeline: str) -> None:
    subprocess.run(["gst-launch-1.0", "-q", *pipeline], check=True)


def decode(video: Path, count: int, folder: Path) -> list[Pixels]:
    """Return `count` frames, FRAME_SPACING apart."""
    steps = (
        f"! decodebin ! video/x-raw ! identity eos-after={(count - 1) * FRAME_SPACING + 2} "
        "! videoconvert ! video/x-raw,format=RGB ! pngenc compression-level=0 ! multifilesink"
    )
    launch("filesrc", f"location={video}", *steps.split(), f"location={folder}/%05d.png")
    paths = sorted(folder.glob("*.png"))[::FRAME_SPACING]
    return [np.asarray(Image.open(path).convert("RGB")) for path in paths]


def plugin(frames: list[Pixels], size: Size, properties: str, folder: Path) -> list[Pixels]:
    source, result = folder / "source.raw", folder / "result.raw"
    # RGBx rows need no padding at any width.
    np.pad(np.stack(frames), [(0, 0), (0, 0), (0, 0), (0, 1)]).tofile(source)
    height, width, _ = frames[0].shape
    steps = (
        f"! rawvideoparse format=rgbx width={width} height={height} ! rscudaupload "
        f"! rscudaconvert add-borders=false {properties} ! rscudadownload "
        f"! video/x-raw,format=RGBx,width={size[0]},height={size[1]} ! filesink"
    )
    launch("filesrc", f"location={source}", *steps.split(), f"location={result}")
    scaled = np.fromfile(result, np.uint8).reshape(len(frames), size[1], size[0], 4)
    return list(scaled[..., :3])


def pillow(frame: Pixels, size: Size, method: str, margin: int, floats: bool = False) -> Pixels:
    """Scale a frame whose edges are first repeated `margin` times."""
    height, width, _ = frame.shape
    left = top = float(margin)
    if margin and method == "nearest-neighbour":
        left += math.gcd(width, size[0]) / (4 * size[0])
        top += math.gcd(height, size[1]) / (4 * size[1])
    box = (left, top, left + width, top + height)
    padded = np.pad(frame, [(margin, margin), (margin, margin), (0, 0)], mode="edge")
    planes = np.moveaxis(padded.astype(np.float32) if floats else padded, 2, 0)
    scaled = [Image.fromarray(plane).resize(size, FILTERS[method][0], box) for plane in planes]
    rounded: Pixels = np.dstack([np.asarray(plane) for plane in scaled]).round().clip(0, 255)
    return rounded.astype(np.uint8)


def difference(ours: list[Pixels], theirs: list[Pixels]) -> NDArray[np.int16]:
    """Return the largest difference at each pixel, over frames and channels."""
    largest: NDArray[np.int16] = np.abs(np.stack(ours).astype(np.int16) - theirs).max(axis=(0, 3))
    return largest


def against_pillow(frames: list[Pixels], ours: list[Pixels], method: str, ratio: Fraction) -> list[int]:
    """Return the differences: padded floats, padded bytes, plain interior and plain rim."""
    size = (ours[0].shape[1], ours[0].shape[0])
    radius = FILTERS[method][1]
    margin = math.ceil(radius * max(1 / float(ratio), 1)) + 1
    rim = math.ceil(radius * max(float(ratio), 1)) + 1
    exact = difference(ours, [pillow(frame, size, method, margin, True) for frame in frames])
    padded = difference(ours, [pillow(frame, size, method, margin) for frame in frames])
    plain = difference(ours, [pillow(frame, size, method, 0) for frame in frames])
    interior = int(plain[rim:-rim, rim:-rim].max())
    plain[rim:-rim, rim:-rim] = 0
    return [int(exact.max()), int(padded.max()), interior, int(plain.max())]


def sizes(frames: list[Pixels]) -> Iterator[tuple[Fraction, Size]]:
    height, width, _ = frames[0].shape
    for ratio in RATIOS:
        yield ratio, (round(width * ratio), round(height * ratio))


def compare(frames: list[Pixels], folder: Path) -> int:
    """Print the tables, and return the worst difference that counts."""
    height, width, _ = frames[0].shape
    worst = 0
    print(f"Largest difference in 8-bit steps, over {len(frames)} frames of {width}x{height}\n")
    print("| Method | Size | Pillow, padded floats * | padded | plain, interior | plain, rim |")
    print("|---|---|---|---|---|---|")
    for method in FILTERS:
        for ratio, size in sizes(frames):
            # Pillow's box takes whole samples, so it is an area filter only at whole ratios.
            if method == "area" and (width % size[0] or height % size[1]):
                continue
            ours = plugin(frames, size, f"method={method}", folder)
            row = against_pillow(frames, ours, method, ratio)
            worst = max(worst, row[0])
            print(f"| {method} | {size[0]}x{size[1]} | {' | '.join(map(str, row))} |", flush=True)

    print("\n| antialias=false | OpenCV INTER_LINEAR * |\n|---|---|")
    for _, size in sizes(frames):
        ours = plugin(frames, size, "antialias=false", folder)
        theirs = [cv2.resize(frame, size, interpolation=cv2.INTER_LINEAR) for frame in frames]
        largest = int(difference(ours, [frame.astype(np.uint8) for frame in theirs]).max())
        worst = max(worst, largest)
        print(f"| {size[0]}x{size[1]} | {largest} |", flush=True)
    return worst


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("video", type=Path, help="a video file, or packed RGB frames with --size")
    parser.add_argument("--size", metavar="WxH", help="the size of raw frames")
    parser.add_argument("--frames", type=int, default=3, help="how many to use (default: 3)")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        if arguments.size:
            width, height = map(int, arguments.size.split("x"))
            raw = np.fromfile(arguments.video, np.uint8).reshape(-1, height, width, 3)
            frames = list(raw[: arguments.frames])
        else:
            frames = decode(arguments.video, arguments.frames, Path(folder))
        worst = compare(frames, Path(folder))
    if worst > LIMIT:
        print(f"A difference of {worst} steps is above the limit of {LIMIT}", file=sys.stderr)
    return int(worst > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
