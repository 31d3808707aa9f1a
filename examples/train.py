# SPDX-License-Identifier: MPL-2.0
"""Trains a small network to tell which of some videos a clip is from: `python train.py VIDEO...`."""

import sys

import gstcuda
import torch
from torch import nn


def main(videos):
    # An epoch has one clip of each path, so a long video is listed many times.
    paths, labels = videos * 16, torch.arange(len(videos), device="cuda").repeat(16)
    clips = gstcuda.clips(paths, 8, step=2, size=112, crop="random", flip=True, mean=0.45, std=0.225)
    layers = nn.Conv3d(3, 16, 3, stride=2), nn.ReLU(), nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(16, len(videos))
    model = nn.Sequential(*layers).cuda()
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for epoch in range(3):
        for batch in clips:
            # A 3D convolution takes the channels before the frames.
            scores = model(torch.from_dlpack(batch).transpose(1, 2))
            loss = nn.functional.cross_entropy(scores, labels[batch.files])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        print(f"epoch {epoch}: {len(clips)} batches, loss {loss.item():.3f}")


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))
