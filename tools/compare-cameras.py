#!/usr/bin/env python3
# SPDX-License-Identifier: MPL-2.0
"""Compare rscudadebayer with OpenCV and bayer2rgb, and rscudawarp with OpenCV, on real pictures.

Needs gst-launch-1.0 with the plugin on its path, and numpy, scikit-image and opencv-python-headless.
Prints PSNRs in dB. Fails unless `directional` beats `malvar` on every picture, and every warp is 45 dB from OpenCV's.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[Any]

PHOTOGRAPHS = ["astronaut.png", "chelsea.png", "coffee.png", "ihc.png", "motorcycle_left.png"]
LEAST_PSNR = 45
# bayer2rgb and OpenCV do little for the outermost pixels.
RIM = 4
PINHOLE = [-0.28, 0.09, 8e-4, -5e-4, -0.012, 0.02, -0.01, 0.003, 2e-3, -1e-3, 1e-3, 5e-4, 0.02, -0.015]
FISHEYE = [-0.03, 0.012, -0.004, 6e-4]


def pictures(video: Path) -> dict[str, Pixels]:
    """Return RGB pictures whose sides are multiples of four."""
    found = {name.split(".")[0]: cv2.imread(str(files("skimage") / "data" / name)) for name in PHOTOGRAPHS}
    found["clip"] = cv2.VideoCapture(str(video)).read()[1]
    whole = {name: np.asarray(bgr) for name, bgr in found.items()}
    return {name: bgr[: len(bgr) // 4 * 4, : bgr.shape[1] // 4 * 4, ::-1].copy() for name, bgr in whole.items()}


def launch(frame: Pixels, caps: str, elements: str) -> Pixels:
    """Return the RGB that `elements` make of one frame."""
    height, width = frame.shape[:2]
    with tempfile.TemporaryDirectory() as folder:
        frame.tofile(f"{folder}/in")
        pipeline = (
            f"filesrc location=in blocksize={frame.size} ! {caps},width={width},height={height},framerate=1/1 ! "
            f"{elements} ! video/x-raw,format=RGB ! filesink location=out"
        )
        subprocess.run(["gst-launch-1.0", "-q", *pipeline.split()], check=True, cwd=folder)
        return np.fromfile(f"{folder}/out", np.uint8).reshape(height, width, 3)


def on_gpu(element: str) -> str:
    return f"rscudaupload ! {element} ! rscudadownload"


def psnr(a: Pixels, b: Pixels) -> float:
    return float(10 * np.log10(255**2 / max(np.mean((a.astype(float) - b) ** 2), 1e-9)))


def demosaiced(picture: Pixels) -> Iterator[tuple[str, float]]:
    mosaic = picture[..., 1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = picture[::2, ::2, 0], picture[1::2, 1::2, 2]
    methods = {f"`{name}`": on_gpu(f"rscudadebayer method={name}") for name in ("directional", "malvar", "bilinear")}
    methods["`bayer2rgb`"] = "bayer2rgb ! videoconvert"
    results = {name: launch(mosaic, "video/x-bayer,format=rggb", elements) for name, elements in methods.items()}
    for name, suffix in (("bilinear", ""), ("edge-aware", "_EA"), ("VNG", "_VNG")):
        results[f"OpenCV, {name}"] = cv2.cvtColor(mosaic, getattr(cv2, f"COLOR_BayerRGGB2RGB{suffix}"))
    return ((name, psnr(result[RIM:-RIM, RIM:-RIM], picture[RIM:-RIM, RIM:-RIM])) for name, result in results.items())


def warped(picture: Pixels) -> Iterator[tuple[str, float]]:
    height, width = picture.shape[:2]
    camera = np.array([[0.7 * width, 0, 0.51 * width], [0, 0.7 * width, 0.49 * height], [0, 0, 1]])
    wider, turn = camera * [[0.8, 1, 1], [1, 0.8, 1], [1, 1, 1]], cv2.Rodrigues(np.array([0.02, -0.05, 0.03]))[0]

    def compare(theirs: Pixels, model: str = "pinhole", **lists: Any) -> float:
        given = (f"{name.replace('_', '-')}=<{','.join(map(str, np.ravel(value)))}>" for name, value in lists.items())
        ours = launch(picture, "video/x-raw,format=RGB", on_gpu(f"rscudawarp model={model} {' '.join(given)}"))
        return psnr(ours, theirs)

    lenses: list[tuple[str, Any, list[float], Pixels, Pixels]] = [
        *((f"Pinhole, {n} coefficients", cv2, PINHOLE[:n], np.eye(3), camera) for n in (4, 5, 8, 12, 14)),
        ("Pinhole, rectified", cv2, PINHOLE[:5], turn, wider),
        ("Fisheye, rectified", cv2.fisheye, FISHEYE, turn, wider),
    ]
    for name, module, terms, rotation, new in lenses:
        xs, ys = module.initUndistortRectifyMap(camera, np.array(terms), rotation, new, (width, height), cv2.CV_32FC1)
        theirs, model = cv2.remap(picture, xs, ys, cv2.INTER_LINEAR), "pinhole" if module is cv2 else "fisheye"
        matrices = {"camera_matrix": camera, "new_camera_matrix": new, "rectification": rotation}
        yield name, compare(theirs, model, distortion=terms, **matrices)
    homography = np.array([[1.05, 0.08, -20], [-0.04, 0.97, 12], [1e-4, -5e-5, 1]])
    yield "Homography", compare(cv2.warpPerspective(picture, homography, (width, height)), homography=homography)


def table(named: dict[str, Pixels], measure: Callable[[Pixels], Iterator[tuple[str, float]]]) -> dict[str, list[float]]:
    columns = [dict(measure(picture)) for picture in named.values()]
    rows = {name: [column[name] for column in columns] for name in columns[0]}
    print(f"\n| | {' | '.join(named)} | Mean |\n|---|{'--:|' * (len(named) + 1)}")
    for name, values in rows.items():
        print(f"| {name} | {' | '.join(f'{value:.1f}' for value in [*values, np.mean(values)])} |")
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("video", type=Path, help="its first frame is one of the pictures")
    named = pictures(parser.parse_args().video)
    print(f"OpenCV {cv2.__version__}")
    methods, warps = table(named, demosaiced), table(named, warped)
    if np.any(np.less_equal(methods["`directional`"], methods["`malvar`"])):
        sys.exit("directional does not beat malvar on every picture")
    if np.min(list(warps.values())) < LEAST_PSNR:
        sys.exit(f"A warp is less than {LEAST_PSNR} dB from OpenCV's")


if __name__ == "__main__":
    main()
