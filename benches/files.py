# SPDX-License-Identifier: MPL-2.0
"""Reading files, beside torchcodec and PyNvVideoCodec.

    python benches/files.py FOLDER [READER...]

It first fills FOLDER with 20 files of 1080p H.264, each of 240 frames with a key frame in every 30, unless they are
there. Each reader runs in a process of its own, takes the same seeded requests, and ends with normalised 224x224
tensors on the GPU.

V1  Random clips of 16 frames from random files, on 4 cores. Each clip opens its file anew.
V2  Single random frames of one open file, one at a time.
V3  From opening a file to its first frame, in a warm process.

`limit` is V1 at the rate that all the card's decoders reach on plain playback, for the frames from each clip's key
frame to its end. It needs gstcuda, PyTorch, PyAV and the two other readers.
"""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

CLIP = Path(__file__).parents[1] / "tests/data/bigbuckbunny.mp4"
FILES, FRAMES, GROUP, LENGTH, SIDE, CORES = 20, 240, 30, 16, 224, 4
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# The clips that warm a reader up, and those that are timed.
WARMING, TIMED = 48, 400
# The seconds after which a slow reader gets no more requests.
PATIENCE = 3


def make(path):
    import av

    with av.open(CLIP) as source, av.open(path, "w") as file:
        pictures, first = list(source.decode(video=0)), random.Random(path.name).randrange(100)
        options = {"preset": "veryfast", "crf": "20", "x264-params": f"keyint={GROUP}:scenecut=0", "threads": "2"}
        stream = file.add_stream("libx264", 30, options, width=1920, height=1080)
        for number in range(FRAMES):
            picture = pictures[(first + number) % len(pictures)].reformat(1920, 1080)
            picture.pts, picture.time_base, picture.pict_type = number, 1 / stream.codec_context.framerate, 0
            file.mux(stream.encode(picture))
        file.mux(stream.encode())


def milliseconds(step, requests):
    """The mean, since a frame's cost depends on its place after the key frame."""
    import torch

    times = []
    for request in requests:
        start = time.perf_counter()
        step(request)
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
        if sum(times[3:]) > PATIENCE / 2:
            break
    return round(1000 * statistics.mean(times[3:]), 2)


def one_at_a_time(paths, open_file, read):
    chance, file = random.Random(1), open_file(paths[0])
    return {
        "V2, ms": milliseconds(lambda number: read(file, [number]), [chance.randrange(FRAMES) for _ in range(100)]),
        "V3, ms": milliseconds(lambda path: read(open_file(path), [0]), paths[1:]),
    }


def use_cores():
    cores = sorted(os.sched_getaffinity(0))[:CORES]
    for thread in os.listdir("/proc/self/task"):
        if os.path.exists(f"/proc/self/task/{thread}"):
            os.sched_setaffinity(int(thread), cores)


def normaliser():
    import torch

    mean, std = (torch.tensor(numbers, device="cuda").view(3, 1, 1) for numbers in (MEAN, STD))

    def normalise(pictures):
        small = torch.nn.functional.interpolate(pictures.half(), (SIDE, SIDE), mode="bilinear", antialias=True)
        return (small / 255 - mean) / std

    return normalise


def clips_a_second(read_clip, requests):
    """At the better of two numbers of threads."""
    import torch

    def rate(threads):
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(lambda request: read_clip(*request).shape, requests[: 2 * threads]))
            start = time.perf_counter()

            def timed(request):
                return time.perf_counter() < start + PATIENCE and bool(read_clip(*request).shape)

            count = sum(pool.map(timed, requests[WARMING:]))
            torch.cuda.synchronize()
            return count / (time.perf_counter() - start)

    use_cores()
    return round(max(map(rate, (4, 12))), 1)


def gstcuda_reader(paths, _):
    import gstcuda
    import torch

    mean, std = (torch.tensor(numbers, device="cuda").view(3, 1, 1) for numbers in (MEAN, STD))
    options = {"width": SIDE, "height": SIDE, "format": "RGBP", "dtype": "float32"}
    results = one_at_a_time(
        paths,
        lambda path: gstcuda.open(path, **options),
        lambda video, numbers: (torch.from_dlpack(video[numbers]) - mean) / std,
    )
    use_cores()
    with tempfile.TemporaryDirectory() as folder:
        # Under a name of its own, each clip's file is indexed anew.
        links = [Path(folder, str(number)) for number in range(WARMING + TIMED)]
        for number, link in enumerate(links):
            link.symlink_to(paths[number % FILES])
        for row, crop in ("V1, clips/s", None), ("V1 with random crops, clips/s", "random"):
            settings = {"size": SIDE, "crop": crop, "flip": bool(crop), "mean": MEAN, "std": STD}
            list(gstcuda.clips(links[:WARMING], LENGTH, **settings))
            requests, start, used = [], time.perf_counter(), time.process_time()
            for batch in gstcuda.clips(links[WARMING:], LENGTH, **settings):
                torch.from_dlpack(batch).sum()
                requests += [(str(clip.path.resolve()), list(clip.frames)) for clip in batch.clips]
            torch.cuda.synchronize()
            seconds = time.perf_counter() - start
            results[row] = round(TIMED / seconds, 1)
            results.setdefault("cores", round((time.process_time() - used) / seconds, 1))
            results.setdefault("requests", requests[-WARMING:] + requests)
    return results


def torchcodec_reader(paths, requests):
    from torchcodec.decoders import VideoDecoder

    normalise = normaliser()

    def open_file(path):
        return VideoDecoder(path, device="cuda", seek_mode="approximate")

    def read(file, numbers):
        return normalise(file.get_frames_at(numbers).data)

    results = one_at_a_time(paths, open_file, read)
    assert not open_file(paths[0]).cpu_fallback
    return results | {"V1, clips/s": clips_a_second(lambda path, numbers: read(open_file(path), numbers), requests)}


def pynvvideocodec_reader(paths, requests):
    import PyNvVideoCodec as nvc
    import torch

    normalise, kept = normaliser(), threading.local()

    def open_file(path):
        if hasattr(kept, "decoder"):
            kept.decoder.reconfigure_decoder(path)
        else:
            kept.decoder = nvc.SimpleDecoder(path, output_color_type=nvc.OutputColorType.RGBP)
        return kept.decoder

    def read(file, numbers):
        return normalise(torch.stack([torch.from_dlpack(frame) for frame in file.get_batch_frames_by_index(numbers)]))

    results = one_at_a_time(paths, open_file, read)
    return results | {"V1, clips/s": clips_a_second(lambda path, numbers: read(open_file(path), numbers), requests)}


def limit(paths, requests):
    import gstcuda

    decode = "qtdemux ! h264parse ! nvh264dec ! video/x-raw(memory:CUDAMemory) ! fakesink"
    pipelines = [gstcuda.Pipeline(f'filesrc location="{path}" ! {decode}') for path in paths[:14]]

    def play(pipeline, times=5):
        for _ in range(times):
            pipeline.seek(0)
            pipeline.wait()

    with ThreadPoolExecutor(len(pipelines)) as pool:
        list(pool.map(lambda pipeline: play(pipeline, 1), pipelines))
        start = time.perf_counter()
        list(pool.map(play, pipelines))
        rate = 5 * len(pipelines) * FRAMES / (time.perf_counter() - start)
    needed = statistics.mean(numbers[0] % GROUP + LENGTH for _, numbers in requests[WARMING:])
    return {"frames/s": round(rate), "frames a clip": round(needed, 1), "V1, clips/s": round(rate / needed, 1)}


READERS = {
    "gstcuda": gstcuda_reader,
    "limit": limit,
    "torchcodec": torchcodec_reader,
    "PyNvVideoCodec": pynvvideocodec_reader,
}


def main(folder, *readers):
    paths, requests = (
        [Path(folder, f"{number}.mp4").resolve() for number in range(FILES)],
        Path(folder, "requests.json"),
    )
    with ProcessPoolExecutor() as pool:
        list(pool.map(make, [path for path in paths if not path.exists()]))
    if len(readers) != 1:
        for reader in readers or READERS:
            subprocess.run([sys.executable, __file__, folder, reader], check=False)
        return
    results = READERS[readers[0]](
        list(map(str, paths)), json.loads(requests.read_text()) if requests.exists() else None
    )
    if "requests" in results:
        requests.write_text(json.dumps(results.pop("requests")))
    print(f"{readers[0]:15}", "; ".join(f"{name}: {value}" for name, value in results.items()), flush=True)
    # Closing the decoders takes seconds.
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:] or sys.exit(__doc__))
