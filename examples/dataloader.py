# SPDX-License-Identifier: MPL-2.0
"""Decodes clips on the GPU in a DataLoader's workers: `python dataloader.py CLIP...`."""

import sys

import gstcuda
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info


class Clips(IterableDataset):
    def __init__(self, paths):
        self.paths = paths

    def __iter__(self):
        worker = get_worker_info()
        for path in self.paths[worker.id :: worker.num_workers] if worker else self.paths:
            description = f'filesrc location="{path}" ! decodebin ! cudaupload ! cudatensor width=224 height=224'
            with gstcuda.Pipeline(description) as pipeline:
                for batch in pipeline:
                    # What leaves the worker must be a copy, since PyTorch can send only memory that it allocated.
                    # The loader's collation makes one, but with batch_size=None this would need .clone().
                    yield torch.from_dlpack(batch)[0]


def main(paths):
    # A forked worker could not use CUDA. A worker owns the memory of what it has sent, so it has to outlive that.
    workers = {"num_workers": 2, "multiprocessing_context": "spawn", "persistent_workers": True}
    loader = DataLoader(Clips(paths), batch_size=16, **workers)
    frames, brightness = 0, 0.0
    for images in loader:
        frames += len(images)
        brightness += images.mean(dim=(1, 2, 3)).sum().item()
        del images
    print(f"{frames} frames, with a mean of {brightness / frames:.3f}")


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))
