# SPDX-License-Identifier: MPL-2.0
"""Errors, signals, threads, and other users of GStreamer in the process."""

import os
import threading

import gstcuda
import pytest
from driver import cuda
from support import run

IDLE = "appsrc caps=video/x-raw,format=RGB,width=8,height=8 ! cudaconvert"
ONE_FRAME = "videotestsrc num-buffers=1 ! video/x-raw,format=RGB,width=8,height=6 ! rscudaupload"


def test_failures_become_exceptions():
    with pytest.raises(ValueError, match="nosuchelement"):
        gstcuda.Pipeline("videotestsrc ! nosuchelement")
    with pytest.raises(gstcuda.Error, match="missing.mp4"):
        gstcuda.Pipeline("filesrc location=missing.mp4 ! fakesink")
    with pytest.raises(gstcuda.Error, match="no CUDA device 99"):
        gstcuda.Pipeline(ONE_FRAME, device=99)
    with pytest.raises(gstcuda.Error, match="breaks"):
        list(gstcuda.Pipeline("videotestsrc ! identity name=breaks error-after=3 ! cudaupload"))
    with pytest.raises(TimeoutError):
        gstcuda.Pipeline(IDLE).pull(timeout=0)


def test_another_thread_runs_during_a_wait_and_can_end_it():
    pipeline = gstcuda.Pipeline(IDLE)
    threading.Timer(0.05, pipeline.close).start()
    assert pipeline.pull(timeout=60) is None


def test_ctrl_c_interrupts_a_wait():
    script = f"""
        import gstcuda, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        pipeline = gstcuda.Pipeline({IDLE!r})
        try:
            threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
            pipeline.pull()
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert run(script) == "interrupted"


def test_the_interpreter_may_exit_with_everything_running():
    script = """
        import gstcuda
        pipeline = gstcuda.Pipeline("videotestsrc ! cudaupload ! cudatensor width=8 height=8")
        capsule = pipeline.pull().__dlpack__()
        print("done")
    """
    assert run(script) == "done"


@pytest.mark.parametrize("call", ["pull()", "wait()", "stats('convert')", "push(numpy.zeros((8, 8, 3)))"])
def test_the_interpreter_may_exit_while_daemon_threads_are_in_a_call(call):
    script = f"""
        import gstcuda, numpy, threading, time

        class Slow:
            def __del__(self, sleep=time.sleep):
                sleep(0.1)

        def work():
            while True:
                started.set()
                try:
                    pipeline.{call}
                except gstcuda.Error:
                    pass

        # It keeps the interpreter finalising until each thread has asked for the GIL.
        time.slow = Slow()
        pipeline, started = gstcuda.Pipeline({IDLE!r} + " name=convert"), threading.Event()
        for _ in range(3):
            threading.Thread(target=work, daemon=True).start()
        started.wait()
    """
    run(script)


def test_a_forked_child_is_told_to_use_spawn():
    script = f"""
        import gstcuda, os, signal, sys
        pipeline = gstcuda.Pipeline("videotestsrc ! video/x-raw,format=RGB,width=8,height=6 ! cudaupload")
        frame = pipeline.pull()
        capsule = frame.__dlpack__()
        if (child := os.fork()) == 0:
            signal.alarm(60)
            for use in (lambda: gstcuda.Pipeline({ONE_FRAME!r}), pipeline.pull, frame.__dlpack__, frame.dense):
                try:
                    use()
                except gstcuda.Error as error:
                    print("spawn" in str(error), end=" ", flush=True)
            pipeline.close()
            del pipeline, frame, capsule, use
            os._exit(0)
        print(os.waitpid(child, 0)[1], pipeline.pull().shape)
    """
    assert run(script) == "True True True True 0 (6, 8, 3)"


def test_so_is_one_whose_parent_used_cuda_through_another_library():
    # The simulator does not know that it was forked, so it is told to answer as the driver does.
    refuse = "cuda.cusim_fail(ctypes.c_int64(2), 3, 0)" if hasattr(cuda, "cusim_fail") else ""
    script = f"""
        import ctypes, os, signal
        cuda = ctypes.CDLL("libcuda.so.1")
        assert cuda.cuInit(0) == 0
        if os.fork() == 0:
            signal.alarm(60)
            import gstcuda
            gstcuda.register()
            {refuse}
            try:
                gstcuda.Pipeline({ONE_FRAME!r})
            except gstcuda.Error as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """
    assert "spawn" in run(script)


def test_a_child_that_was_forked_before_any_pipeline_works():
    script = f"""
        import gstcuda, os
        if os.fork() == 0:
            print(gstcuda.Pipeline({ONE_FRAME!r}).pull().shape, flush=True)
            os._exit(0)
        os.wait()
    """
    assert run(script) == "(6, 8, 3)"


@pytest.mark.parametrize("first", ["installed", "wheel", "wheel alone"])
def test_the_wheel_and_an_installed_plugin_share_a_process(first, tmp_path):
    folders = os.environ.get("GST_PLUGIN_PATH", "").split(":")
    plugins = [path for folder in folders if os.path.exists(path := os.path.join(folder, "libgstrscuda.so"))]
    if not plugins:
        pytest.skip("the plugin is not on GST_PLUGIN_PATH")
    load = f"assert gst.gst_plugin_load_file({plugins[0].encode()!r}, None)"
    script = f"""
        import ctypes, gstcuda
        gst = ctypes.CDLL("libgstreamer-1.0.so.0")
        gst.gst_init(None, None)
        gst.gst_plugin_load_file.restype = ctypes.c_void_p
        {load if first == "installed" else ""}
        print(gstcuda.Pipeline({ONE_FRAME!r}).pull().shape)
        {load if first == "wheel" else ""}
        print(gstcuda.Pipeline({ONE_FRAME!r} + " ! cudatensor width=2 height=2").pull().shape)
    """
    alone = {"GST_PLUGIN_PATH": "", "GST_REGISTRY": str(tmp_path / "registry")} if first == "wheel alone" else {}
    assert run(script, **alone).splitlines() == ["(6, 8, 3)", "(1, 3, 2, 2)"]


def test_a_pygobject_sample_is_accepted():
    pytest.importorskip("gi")
    script = f"""
        import gi, gstcuda
        gi.require_version("Gst", "1.0")
        from gi.repository import Gst
        Gst.init(None)
        gstcuda.register()
        pipeline = Gst.parse_launch({ONE_FRAME!r} + " ! appsink name=sink caps=video/x-raw(memory:CUDAMemory)")
        pipeline.set_state(Gst.State.PLAYING)
        frame = gstcuda.Frame(pipeline.get_by_name("sink").emit("pull-sample"))
        pipeline.set_state(Gst.State.NULL)
        print(frame.shape)
    """
    assert run(script) == "(6, 8, 3)"
