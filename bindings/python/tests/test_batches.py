# SPDX-License-Identifier: MPL-2.0
"""A batch's slots: their frames, and their boxes."""

import gstcuda
import numpy as np
from gstcuda import Region
from support import PATIENCE, noise, read, source


def test_a_kept_frame_goes_back_in_with_boxes_and_its_crops_come_out(stream):
    picture = np.frombuffer(noise(24 * 16), np.uint8).reshape(16, 24)
    tensor = "cudatensor width=4 height=4 channel-order=gray data-type=uint8"
    with gstcuda.Pipeline(f"{source('GRAY8', 24, 16)} ! {tensor} keep-frames=true video-direction=180") as frames:
        frames.push(picture, pts=80)
        (slot,) = frames.pull(timeout=PATIENCE).slots
    assert (slot.direction, slot.region, slot.frame.pts) == ("180", None, 80)
    assert read(slot.frame, stream) == picture.tobytes()

    boxes = [Region(3, 5, 4, 4, "heron", 0.5, 7), Region(20, 12, 9, 9), Region(0, 0, 4, 4, "egret")]
    with gstcuda.Pipeline(f"appsrc ! {tensor} batch-mode=regions batch-size=2") as crops:
        crops.push(slot.frame, pts=80, regions=boxes)
        batches = [crops.pull(timeout=PATIENCE) for _ in range(2)]
    slots = batches[0].slots + batches[1].slots
    assert [slot.region for slot in slots] == [boxes[0], Region(20, 12, 4, 4), boxes[2], None]
    assert [(slot.pad, slot.pts, slot.frame) for slot in slots] == [("sink_0", 80, None)] * 3 + [(None, None, None)]
    expected = [picture[5:9, 3:7], picture[12:, 20:], picture[:4, :4], np.zeros((4, 4), np.uint8)]
    assert read(batches[0], stream) + read(batches[1], stream) == np.stack(expected).tobytes()
