# SPDX-License-Identifier: MPL-2.0
"""The wheels on this machine, which has a GStreamer and PyGObject of its own."""

import os
import subprocess
import textwrap

import pytest
from conftest import SIMULATOR, TARGET, package

pytestmark = pytest.mark.skipif(TARGET.is_cross, reason="the wheels are for another machine")

# Converts a frame, and prints whose GStreamer did.
USE = """
    import gstcuda
    gstcuda.Pipeline("videotestsrc ! video/x-raw,width=8,height=8 ! timeoverlay ! cudaupload ! cudaconvert").pull()
    files = {line.split()[-1] for line in open("/proc/self/maps") if "libgstreamer-1.0" in line}
    print(*("runtime" if "gstcuda_runtime" in file else "system" for file in files))
"""
GST = """
    import gi
    gi.require_version("Gst", "1.0")
    from gi.repository import Gst
    Gst.init(None)
"""


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    wheels = [package("gstcuda-*.whl"), package("gstcuda_runtime-*.whl")]
    home = tmp_path_factory.mktemp("a home, with odd 'characters' é")
    subprocess.run(["/usr/bin/python3", "-m", "venv", "--system-site-packages", "--without-pip", home], check=True)
    subprocess.run(["pip", "--python", home / "bin/python", "install", "-q", "--no-compile", *wheels], check=True)

    def run(*parts, **variables):
        script = "\n".join(map(textwrap.dedent, parts))
        environment = {"HOME": str(home), "LD_LIBRARY_PATH": str(SIMULATOR), "G_DEBUG": "fatal-warnings"}
        environment |= {"PATH": os.defpath, **variables}
        command = [home / "bin/python", "-c", script]
        result = subprocess.run(command, env=environment, cwd=home, capture_output=True, text=True, check=False)
        return result.stdout.strip() if result.returncode == 0 else f"{result.returncode} {result.stderr}"

    return run


def test_the_runtime_is_preferred(python):
    assert python(USE) == "runtime"
    assert python(USE, GST_RSCUDA_GSTREAMER="system") == "system"
    assert "must be system or runtime" in python(USE, GST_RSCUDA_GSTREAMER="other")


@pytest.mark.parametrize(
    "first",
    [
        GST,
        "import gi",
        "import ctypes; ctypes.CDLL('libgstreamer-1.0.so.0')",
        "import ctypes; ctypes.CDLL('libglib-2.0.so.0', ctypes.RTLD_GLOBAL)",
    ],
    ids=["Gst", "gi", "libgstreamer", "global GLib"],
)
def test_the_system_is_used_where_it_came_first(python, first):
    assert python(first, USE, GST) == "system"


def test_pygobject_is_refused_afterwards(python):
    assert "ImportError: PyGObject needs the system's GStreamer" in python(USE, GST)


@pytest.mark.parametrize(
    "parts",
    [
        ("import ctypes; ctypes.CDLL('libgobject-2.0.so.0')",),
        ("import gstcuda, ctypes; ctypes.CDLL('libgobject-2.0.so.0', ctypes.RTLD_GLOBAL)",),
        ("import gstcuda; from gi.repository import GLib, Gio",),
    ],
    ids=["before", "global afterwards", "PyGObject's afterwards"],
)
def test_another_glib_may_be_in_the_process(python, parts):
    assert python(*parts, USE) == "runtime"


def test_the_system_s_settings_do_not_reach_the_runtime(python, tmp_path):
    libdir = f"/usr/{TARGET.libdir}"
    variables = {
        "GST_PLUGIN_PATH": f"{libdir}/gstreamer-1.0",
        "GST_PLUGIN_SYSTEM_PATH_1_0": f"{libdir}/gstreamer-1.0",
        "GST_REGISTRY": str(tmp_path / "registry"),
        "LD_LIBRARY_PATH": f"{SIMULATOR}:{libdir}",
        "XDG_CACHE_HOME": str(tmp_path),
    }
    foreign = f"print(sum('{libdir}/gstreamer-1.0' in line for line in open('/proc/self/maps')))"
    assert python(USE, foreign, **variables).split() == ["runtime", "0"]
    assert [path.name for path in tmp_path.iterdir()] == ["gstcuda"]


@pytest.mark.parametrize("choice", ["runtime", "system"])
def test_the_tools_find_the_plugin_in_a_folder_with_any_name(python, choice):
    script = "import sys, gstcuda_cli; sys.argv[1:] = ['inspect', 'cudaconvert']; gstcuda_cli.main()"
    assert "GstRsCudaConvert" in python(script, GST_RSCUDA_GSTREAMER=choice)


def test_a_child_inherits_nothing(python):
    environment = "import subprocess; print(subprocess.check_output(['env']))"
    before, used, after = python(environment, USE, environment).splitlines()
    assert (used, after) == ("runtime", before)


def test_the_cache_of_plugins_follows_the_cards(python, tmp_path):
    for visible in ("0", "0", "0,1"):
        assert python(USE, XDG_CACHE_HOME=str(tmp_path), CUDA_VISIBLE_DEVICES=visible) == "runtime"
    assert len(list(tmp_path.glob("gstcuda/registry-*"))) == 2


def test_a_home_that_cannot_be_written_will_do(python):
    assert python(USE, HOME="/proc/none") == "runtime"
