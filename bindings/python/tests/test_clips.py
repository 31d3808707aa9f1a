# SPDX-License-Identifier: MPL-2.0
"""`gstcuda.clips`."""

import gc
import os
import sys
import threading
import types

import files
import gstcuda
import numpy as np
import pytest
from files import HEIGHT, WIDTH
from support import EFFORT, run, usage

pytestmark = pytest.mark.filterwarnings("ignore:.*is decoded in software")


@pytest.fixture
def paths():
    return [files.path(name) for name in ("h264.mp4", "hevc.mkv", "h264-open.ts", "vp9.webm", "h264-cut.mp4")]


def chosen(clips):
    return [(clip, batch.slots[n * len(clip.frames)].source) for batch in clips for n, clip in enumerate(batch.clips)]


def test_a_batch_holds_the_frames_that_it_says_normalised(paths):
    mean, std = np.array([0.4, 0.5, 0.6]), np.array([0.2, 0.25, 0.3])
    clips = gstcuda.clips(paths, 3, step=4, size=(18, 20), batch_size=2, crop=None, flip=True, mean=mean, std=std)
    batches = list(clips)
    assert [batch.shape for batch in batches] == [(n, 3, 3, 18, 20) for n in (2, 2, 1)] and len(clips) == 3
    assert sorted(file for batch in batches for file in batch.files) == list(range(5))
    assert {clip.flipped for batch in batches for clip in batch.clips} == {False, True}
    for batch in batches:
        for clip, tensor in zip(batch.clips, np.asarray(batch), strict=True):
            assert (clip.path, len(clip.frames), clip.frames.step) == (paths[clip.file], 3, 4)
            plain = np.asarray(gstcuda.open(clip.path, width=20, height=18, dtype="float32")[clip.frames])
            expected = ((plain[:, :, ::-1] if clip.flipped else plain) - mean) / std
            assert np.abs(tensor - expected.transpose(0, 3, 1, 2)).max() < 0.02


def test_crops_are_of_the_upright_frame(paths):
    turned = files.turned(90)
    for path, size in (paths[0], (HEIGHT, 48)), (turned, (48, HEIGHT)):
        (batch,) = gstcuda.clips([path], 1, size=size, shuffle=False, dtype="uint8")
        (frames,) = (clip.frames for clip in batch.clips)
        whole = np.asarray(gstcuda.open(path, format="RGBP")[frames[0]])
        middle = whole[:, :, 56:104] if path == paths[0] else whole[:, 56:104]
        assert frames == range(19, 20) and np.abs(np.asarray(batch, int)[0, 0] - middle)[:, 2:-2, 2:-2].max() <= 1
    for _, crop in chosen(gstcuda.clips([paths[0], turned] * 8, 1, size=8, crop="random")):
        assert abs(crop.width - crop.height) <= 1 and 0.29 < crop.width * crop.height / HEIGHT**2 <= 1
        assert crop.x + crop.width <= WIDTH and crop.y + crop.height <= HEIGHT


def test_a_seed_fixes_everything_and_each_epoch_differs(paths):
    def clips(**options):
        return gstcuda.clips(paths, 2, size=8, batch_size=2, crop="random", flip=True, **options)

    twice, resumed = clips(seed=1), clips(seed=1, threads=1)
    first, second = chosen(twice), chosen(twice)
    resumed.set_epoch(1)
    assert chosen(resumed) == second != first == chosen(clips(seed=1, threads=3)) != chosen(clips(seed=2))


def test_ranks_share_the_files_and_get_as_many_batches(paths, monkeypatch):
    shares = []
    for rank in range(2):
        facts = {"is_available": True, "is_initialized": True, "get_rank": rank, "get_world_size": 2}
        distributed = types.SimpleNamespace(**{name: lambda value=value: value for name, value in facts.items()})
        monkeypatch.setitem(sys.modules, "torch.distributed", distributed)
        clips = gstcuda.clips(paths, 1, size=8, batch_size=2)
        shares.append([batch.files for batch in clips])
        assert [len(batch) for batch in shares[-1]] == [2, 1] and len(clips) == 2
    assert {file for share in shares for batch in share for file in batch} == set(range(5))


def test_a_bad_file_raises_or_is_reported_and_skipped(paths, tmp_path):
    missing, short = tmp_path / "missing.mp4", paths[4]
    for bad, words in (
        (missing, "missing.mp4: No such file"),
        (short, "h264-cut.mp4: it has 22 frames, but a clip spans 30"),
    ):
        with pytest.raises(gstcuda.Error, match=words):
            list(gstcuda.clips([paths[0], bad], 2, step=29, size=8))
    clips = gstcuda.clips([missing, paths[0], short], 2, step=29, size=8, errors="skip")
    with pytest.warns(RuntimeWarning, match="skipped .*(missing|cut).mp4"):
        assert [batch.files for batch in clips] == [[1, 1, 1]]
    assert set(clips.skipped) == {missing, short}
    with pytest.raises(gstcuda.Error, match="missing.mp4"):
        list(gstcuda.clips([missing], 1, errors="skip"))


def test_wrong_arguments_are_refused_at_once(paths):
    for wrong, words in [
        ({"crop": "middle"}, "crop is 'middle'"),
        ({"step": 0}, "step is 0"),
        ({"std": 0}, "not finite"),
        ({"mean": [1, 2]}, "3 numbers"),
        ({"mean": 0.5, "dtype": "uint8"}, "uint8 holds plain codes"),
    ]:
        with pytest.raises(ValueError, match=words):
            gstcuda.clips(paths, 2, **wrong)
    with pytest.raises(TypeError, match="a list"):
        gstcuda.clips(paths[0], 2)


def test_a_loop_may_be_left_and_the_interpreter_may_exit_in_it(paths):
    script = f"""
        import gstcuda
        clips = gstcuda.clips([{str(paths[0])!r}] * 500, 4, size=8)
        for batch in clips:
            break
        held = iter(clips)
        print(next(held).shape)
    """
    assert run(script) == "(8, 4, 3, 8, 8)"


def test_memory_is_flat_over_many_files(stream, tmp_path, monkeypatch):
    """TEST_EFFORT=100 makes it 10,000 files."""
    monkeypatch.setattr("gstcuda._clips._KEPT_FRAMES", 8 << 10)
    originals = [files.path(name) for name in ("h264.mp4", "h264.mkv", "h264.ts")]

    def epoch(name, count):
        paths = [tmp_path / f"{name}-{n}" for n in range(count)]
        for n, path in enumerate(paths):
            os.symlink(originals[n % 3], path)
        clips = gstcuda.clips(paths, 1, size=8, crop="random", threads=2, batch_size=10)
        assert sum(len(batch.files) for batch in clips) == count
        for thread in threading.enumerate():
            if thread.name.startswith("gstcuda.clips"):
                thread.join()
        del clips, paths
        gc.collect()
        return usage()

    before, after = epoch("warm", 100), epoch("long", 100 * EFFORT)
    print(f"MEASURED: {100 * EFFORT} files; device, heap, threads, descriptors: {before} to {after}")
    assert (after - before <= [8 << 20, 4 << 20, 4, 0]).all()
