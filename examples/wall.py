# SPDX-License-Identifier: MPL-2.0
"""Makes the README's picture: five views of the test clip on one wall, with names, boxes and a pixelated face.

    python examples/wall.py tests/data/bigbuckbunny.mp4 docs/wall.jpg

The boxes are made up, in place of a detector's. The names need textoverlay, which Debian has in gstreamer1.0-x.
"""

import sys
from pathlib import Path

from gstcuda import Frame, Pipeline, Region

Box = tuple[int, int, int, int]

# A name, a frame's number, the part of it that is shown, its place on the wall, and what is seen in it.
CAMERAS: list[tuple[str, int, Box, Box, list[Region]]] = [
    (
        "Meadow",
        22,
        (0, 30, 880, 660),
        (0, 0, 720, 540),
        [
            Region(152, 150, 432, 444, "rabbit", 0.98, 16),
            Region(62, 386, 178, 156, "rock", 0.91, 2),
            Region(640, 182, 110, 102, "flowers", 0.84, 3),
        ],
    ),
    ("Burrow", 0, (130, 190, 560, 420), (724, 0, 356, 268), [Region(230, 250, 298, 316, "rabbit", 0.93, 16)]),
    ("Private", 44, (250, 0, 460, 346), (1084, 0, 356, 268), [Region(410, 96, 144, 172, "face", 0.96, 1)]),
    (
        "Ridge",
        121,
        (640, 90, 640, 482),
        (724, 272, 356, 268),
        [Region(812, 310, 460, 156, "rock", 0.88, 4), Region(684, 224, 126, 100, "flowers", 0.79, 3)],
    ),
    ("Path", 121, (0, 0, 920, 692), (1084, 272, 356, 268), [Region(262, 84, 344, 550, "rabbit", 0.97, 16)]),
]


def frames(clip: str, numbers: set[int]) -> dict[int, Frame]:
    with Pipeline(f'filesrc location="{clip}" ! decodebin ! cudaupload') as decoder:
        return {n: frame for n, frame in enumerate(decoder) if n in numbers and isinstance(frame, Frame)}


def main(clip: str, picture: str) -> None:
    shots = frames(clip, {number for _, number, *_ in CAMERAS})
    inputs = pads = ""
    for n, (name, _, (left, top, width, height), place, _) in enumerate(CAMERAS):
        crop = f"crop-left={left} crop-top={top} crop-right={1280 - left - width} crop-bottom={720 - top - height}"
        size = f"video/x-raw(memory:CUDAMemory),format=RGBx,width={place[2]},height={place[3]},pixel-aspect-ratio=1/1"
        style = 'font-desc="Sans Bold 15" auto-resize=false halignment=left valignment=bottom xpad=10 ypad=6'
        inputs += f" appsrc name={name} ! cudaconvert {crop} method=lanczos add-borders=false ! {size}"
        inputs += f" ! textoverlay text={name} {style} ! wall.sink_{n}"
        pads += f" sink_{n}::xpos={place[0]} sink_{n}::ypos={place[1]}"
    with Pipeline(
        f"{inputs} cudacompositor name=wall {pads}"
        " ! cudaoverlay line-width=3 font-size=20 conceal=pixelate conceal-labels=face"
        " ! cudaconvert ! cudadownload ! video/x-raw,format=Y444,colorimetry=1:4:0:0 ! jpegenc quality=88"
    ) as wall:
        for name, number, _, _, regions in CAMERAS:
            wall.push(shots[number], source=name, pts=0, regions=regions)
        wall.end()
        jpeg = wall.pull()
    assert isinstance(jpeg, bytes)
    Path(picture).write_bytes(jpeg)


if __name__ == "__main__":
    main(*sys.argv[1:])
