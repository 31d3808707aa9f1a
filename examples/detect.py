# SPDX-License-Identifier: MPL-2.0
"""detect.py OUT.mkv CLIP.mp4...: boxes what moves, names each box with a classifier, and writes a wall of the clips."""

import itertools
import sys

import gstcuda
import timm
import torch
from torch.nn.functional import avg_pool2d, max_pool2d
from torchvision.ops import masks_to_boxes

output, *clips = sys.argv[1:]
BOXES, DECODE = 4, "qtdemux ! h264parse ! nvh264dec"
model = timm.create_model("mobilenetv3_small_100.lamb_in1k", pretrained=True).cuda().eval().requires_grad_(False)
name = timm.data.ImageNetInfo().index_to_description


def moving(now, before, frame):
    """The boxes round the largest patches that changed, in the frame's pixels."""
    mask = avg_pool2d((now - before).abs(), 5, 1, 2) > 0.03
    patches = torch.arange(1.0, mask.numel() + 1).cuda().view_as(mask) * mask
    for _ in range(80):
        patches = max_pool2d(patches, 5, 1, 2) * mask
    numbers, areas = patches[mask].unique(return_counts=True)
    boxes = masks_to_boxes(patches == numbers[areas.argsort(descending=True)[:BOXES]].view(-1, 1, 1)).tolist()
    sx, sy = frame.width / now.shape[2], frame.height / now.shape[1]
    return [gstcuda.Region(x * sx, y * sy, (x2 + 1 - x) * sx, (y2 + 1 - y) * sy) for x, y, x2, y2 in boxes]


frames = gstcuda.Pipeline(
    "rscudatensor name=batch width=160 height=90 channel-order=gray add-borders=false keep-frames=true "
    + " ".join(f'filesrc location="{clip}" ! {DECODE} ! batch.sink_{i}' for i, clip in enumerate(clips))
)
crops = gstcuda.Pipeline(
    f"appsrc ! rscudatensor name=crops batch-mode=regions batch-size={BOXES} width=224 height=224 add-borders=false"
    ' mean="<0.485,0.456,0.406>" std="<0.229,0.224,0.225>"'
)
wall = gstcuda.Pipeline(
    "rscudacompositor name=wall layout=grid ! video/x-raw(memory:CUDAMemory),format=I420,width=1920,height=1080"
    f' ! rscudaoverlay name=labels ! rscudadownload ! jpegenc ! matroskamux ! filesink location="{output}" '
    + " ".join(f"appsrc name=sink_{i} ! wall.sink_{i}" for i in range(len(clips)))
)
before = None
for batch in itertools.takewhile(lambda batch: all(slot.valid for slot in batch.slots), frames):
    now = torch.from_dlpack(batch)
    for slot, *pictures in zip(batch.slots, now, now if before is None else before, strict=True):
        crops.push(slot.frame, regions=moving(*pictures, slot.source))
        cut = crops.pull()
        scores, classes = model(torch.from_dlpack(cut)).softmax(1).max(1)
        found = zip(cut.slots, map(name, classes.tolist()), scores.tolist(), strict=True)
        regions = [(*box.region[:4], label.split(",")[0], score) for box, label, score in found if box.valid]
        wall.push(slot.frame, source=slot.pad, pts=batch.pts, regions=regions)
    before = now
wall.end()
wall.wait()
for pipeline, element in (frames, "batch"), (crops, "crops"), (wall, "wall"), (wall, "labels"):
    print(element, {key: pipeline.stats(element)[key] for key in ("frames", "through-host", "staged", "cpu-maps")})
