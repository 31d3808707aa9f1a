# SPDX-License-Identifier: MPL-2.0
"""Runs the real clip from nvh264dec into a model, in a process of its own: `clip.py torch|pipeline`."""

import sys
from pathlib import Path

import gstcuda

CLIP = Path(__file__).parents[3] / "tests/data/bigbuckbunny.mp4"
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
DESCRIPTION = f"""
    filesrc location="{CLIP}" ! qtdemux ! h264parse ! nvh264dec ! video/x-raw(memory:CUDAMemory) ! tee name=tee
    tee. ! queue ! appsink name=decoded sync=false
    tee. ! queue ! rscudatensor name=tensor border-color=0xff727272 mean="<{",".join(map(str, MEAN))}>"
        std="<{",".join(map(str, STD))}>" ! appsink name=batches sync=false
"""


def preprocess(luma, chroma, caps):
    """1280x720 NV12 to a letterboxed 640x640 picture in 0 to 1."""
    import torch
    from torch.nn.functional import interpolate, pad

    # PyTorch drops the taps that leave the frame, where the converter repeats the edge.
    luma = pad(luma[None, None].float(), (2, 2, 2, 2), "replicate")
    y = (interpolate(luma, (362, 642), mode="bilinear", antialias=True)[0, 0, 1:-1, 1:-1] - 16) / 219
    # Chroma has the picture's size already, but MPEG-2 sites it a quarter of a sample to the left.
    chroma = pad(chroma.permute(2, 0, 1).float(), (0, 1), "replicate")
    u, v = (torch.lerp(chroma[..., :-1], chroma[..., 1:], 0.0 if "jpeg" in caps else 0.25) - 128) / 224
    red, blue = (0.299, 0.114) if "bt601" in caps else (0.2126, 0.0722)
    r, b = y + 2 * (1 - red) * v, y + 2 * (1 - blue) * u
    rgb = torch.stack([r, (y - red * r - blue * b) / (1 - red - blue), b]).clamp(0, 1)
    return pad(rgb, (0, 0, 140, 140), value=114 / 255)


def main(first):
    if first == "torch":
        import torch

        torch.ones(1, device="cuda").item()
    pipeline = gstcuda.Pipeline(DESCRIPTION)
    batch = pipeline.pull(sink="batches", timeout=60)
    import torch
    from torch import nn

    model = nn.Sequential(nn.Conv2d(3, 8, 3, stride=4), nn.ReLU(), nn.AdaptiveAvgPool2d(1)).cuda().requires_grad_(False)
    mean, std = (torch.tensor(numbers, device="cuda").view(3, 1, 1) for numbers in (MEAN, STD))
    frames, worst = 0, 0.0
    while batch is not None:
        decoded = pipeline.pull(sink="decoded", timeout=60)
        assert batch.slots[0].pts == decoded.pts and batch.slots[0].picture == (0, 140, 640, 360), batch.slots
        tensor, picture = torch.from_dlpack(batch), preprocess(*map(torch.from_dlpack, decoded.planes), decoded.caps)
        worst = max(worst, (tensor[0] * std + mean - picture).abs().max().item() * 255)
        torch.testing.assert_close(model(tensor), model(((picture - mean) / std)[None]), atol=0.01, rtol=0)
        frames, batch = frames + 1, pipeline.pull(sink="batches", timeout=60)
    stats = pipeline.stats("tensor")
    print(f"MEASURED: {first} first, {frames} frames within {worst:.3f}/255 of PyTorch; {stats}; {decoded.caps}")
    assert frames > 1 and worst <= 2
    assert [stats[name] for name in ("staged", "through-host", "peer-copies", "cpu-maps")] == [0] * 4


if __name__ == "__main__":
    main(sys.argv[1])
