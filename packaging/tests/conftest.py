# SPDX-License-Identifier: MPL-2.0
"""Root file systems in which to try the packages. tools/check-packages sets the variables that are read here."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[1]))
import debian

from target import ROOT, Target

TARGET = Target(os.environ["PACKAGE_ARCH"], Path(os.environ["PACKAGE_WORK"]))
SIMULATOR = Path(os.environ["PACKAGE_SIMULATOR"])
CLIP = ROOT / "tests/data/bigbuckbunny.mp4"

# These mounts last as long as the command, and only it sees them.
ENTER = 'root=$1; shift; mount --rbind /proc "$root/proc"; mount --rbind /dev "$root/dev"; exec chroot "$root" "$@"'
# Has qemu run every ELF file whose e_machine is AArch64. From Linux 6.7 a user namespace has such rules of its own.
EMULATE = r"""
    mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
    printf %s ':aarch64:M:18:\xb7\x00::/usr/bin/qemu-aarch64-static:F' >/proc/sys/fs/binfmt_misc/register
"""


def package(pattern):
    return next(Path(os.environ["PACKAGE_OUT"]).glob(pattern), None) or pytest.skip(f"no {pattern} was built")


class Root:
    """Some of Debian's packages with what they depend on, the simulator and the test clip, and nothing else."""

    def __init__(self, folder, suite, packages):
        self.folder = folder
        for name in ("bin", "sbin", "lib", "lib64"):
            (folder / "usr" / name).mkdir(parents=True)
            (folder / name).symlink_to(f"usr/{name}")
        debian.Archive(TARGET.folder, suite, TARGET.arch).root(folder, packages)
        for name in ("proc", "dev", "tmp", "root"):
            (folder / name).mkdir(exist_ok=True)
        (folder / "etc/passwd").write_text("root:x:0:0::/root:/bin/false\n")
        shutil.copy(SIMULATOR / "libcuda.so.1", folder / "usr" / TARGET.libdir)
        shutil.copy(CLIP, folder / "clip.mp4")

    def run(self, *command):
        """It must succeed, and print no warning."""
        script = (EMULATE if TARGET.is_cross else "") + ENTER
        words = ["unshare", "--map-root-user", "--mount", "sh", "-ec", script, "sh", self.folder, *command]
        environment = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root", "G_DEBUG": "fatal-warnings"}
        result = subprocess.run(words, env=environment, capture_output=True, text=True, timeout=1800, check=False)
        warnings = result.stderr
        if TARGET.arch == "aarch64":
            # Debian's openh264enc finishes a stream by encoding no picture, and the library says so.
            warnings = re.sub(r"\[OpenH264\] .*EncodeFrame\(\), cmInitParaError.\n", "", warnings)
        assert (result.returncode, warnings) == (0, ""), result.stdout + warnings
        return result.stdout


@pytest.fixture(scope="session")
def with_wheels(tmp_path_factory):
    """Python alone, and then the two wheels. `python` and `gstcuda` are how to run them."""
    wheels = [package("gstcuda-*.whl"), package("gstcuda_runtime-*.whl")]
    suite = debian.STABLE if TARGET.is_cross else debian.OLDEST
    root = Root(tmp_path_factory.mktemp("wheels"), suite, ["python3-venv", "libstdc++6"])
    for pattern in ("libglib*", "libgst*", "*.ttf", "cc1"):
        assert not list(root.folder.glob(f"usr/**/{pattern}"))
    for wheel in wheels:
        shutil.copy(wheel, root.folder / "tmp")
    python, tmp = next(root.folder.glob("usr/bin/python3.[0-9]*[0-9]")).name, root.folder / "tmp"
    platform = ["--only-binary=:all:", f"--python-version={python.removeprefix('python')}"]
    platform += [f"--platform=manylinux_2_{minor}_{TARGET.arch}" for minor in (28, 39)]
    subprocess.run(["pip", "download", "-q", *platform, "-d", tmp, "numpy"], check=True)
    install = ["install", "-q", "--no-compile", "--no-index", "gstcuda[runtime]", "--find-links"]
    if TARGET.is_cross:
        # Under emulation, pip would take longer than all the tests.
        site = root.folder / "usr/local/lib" / python / "dist-packages"
        subprocess.run(["pip", *install, tmp, *platform, "--ignore-requires-python", "--target", site], check=True)
        root.python, root.gstcuda = "python3", ["python3", "-m", "gstcuda"]
    else:
        root.python, root.gstcuda = "/venv/bin/python", ["/venv/bin/gstcuda"]
        root.run("python3", "-m", "venv", "--without-pip", "/venv")
        pip = next(root.folder.glob("usr/share/python-wheels/pip-*.whl")).relative_to(root.folder)
        root.run(root.python, f"/{pip}/pip", *install, "/tmp")
    yield root
    shutil.rmtree(root.folder)


@pytest.fixture(scope="session")
def with_deb(tmp_path_factory):
    """Debian's GStreamer, with APT choosing what the package depends on."""
    gstreamer = [f"gstreamer1.0-{name}" for name in ("tools", "plugins-base", "plugins-good", "x", "libav")]
    root = Root(tmp_path_factory.mktemp("deb"), debian.OLDEST, [str(package("*.deb")), *gstreamer, "fonts-dejavu-core"])
    # The packages' scripts would make these links, which libavfilter follows.
    libdir = root.folder / "usr" / TARGET.libdir
    for file in [*libdir.glob("blas/*.so.3"), *libdir.glob("lapack/*.so.3")]:
        (libdir / file.name).symlink_to(file.relative_to(libdir))
    yield root
    shutil.rmtree(root.folder)
