# SPDX-License-Identifier: MPL-2.0
"""The gstcuda-runtime wheel: a GStreamer that runs from any folder, beside any other copy of its libraries."""

import re
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import debian
import elf
import ffmpeg
import gstreamer_conda
import gstreamer_debian
from component import FONT, Component, font, notices

from target import CRATE, ROOT, Target, emptied, run

HERE = Path(__file__).parent
PLUGINS = """
    coreelements coretracers app typefindfunctions playback pbtypes autodetect rawparse multifile tcp
    videotestsrc videoconvertscale videorate videocrop videofilter videobox imagefreeze compositor deinterlace bayer
    audiotestsrc audioconvert audioresample audiorate audiomixer volume audioparsers
    isomp4 matroska mpegtsdemux mpegtsmux avi flv mpegpsdemux multipart videoparsersbad jpegformat ivfparse codectimestamper
    nvcodec libav vpx aom openh264 jpeg png
    rtsp rtp rtpmanager udp sdpelem video4linux2
    pango subparse overlaycomposition tensordecoders
""".split()  # noqa: SIM905
PROGRAMS = ["gst-launch-1.0", "gst-inspect-1.0", "gst-plugin-scanner"]
# The plugin and the Python module open or link these, whether or not a plugin above does.
LIBRARIES = [f"libgst{name}-1.0.so.0" for name in ("app", "gl", "cuda", "analytics", "pbutils", "controller")]
# What every manylinux system has.
SYSTEM = re.compile(r"(lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+)|ld-linux-[\w-]+)\.so\.\d+")
ENVIRONMENT = "libgstcuda-environment.so"
LIMIT = 40_000_000


def private(soname: str) -> str:
    """Another copy of the library can then be in the process. GStreamer's keep their names, which the plugin opens."""
    return soname if soname.startswith("libgst") else soname.replace(".so", "-gstcuda.so", 1)


def build(target: Target, out: Path) -> Path:
    provider = gstreamer_conda if target.arch == "x86_64" else gstreamer_debian
    source = debian.Archive(target.folder, debian.STABLE, target.arch).source(target.work / "sources/ffmpeg", "ffmpeg")
    decoders = ffmpeg.build(target, source)
    component = debian.from_source(source, "LGPL-2.1-or-later", "COPYING.LGPLv2.1")
    component = replace(component, sources=(*component.sources, f"configured with {' '.join(ffmpeg.CONFIGURATION)}"))
    files = provider.files(target, decoders) | {file.name: (file, component) for file in decoders.glob("lib/*.so.*")}

    stage = emptied(target.folder / "runtime")
    package = stage / "gstcuda_runtime"
    for name in ("bin", "lib", "plugins", "fonts"):
        (package / name).mkdir(parents=True)
    components = gather(target, files, package, provider.glibc)
    shared = ["-O2", "-Wall", "-Werror", "-shared", "-fPIC", "-s", f"-Wl,-soname,{ENVIRONMENT}"]
    run(target.tool("gcc"), *shared, HERE / "environment.c", "-ldl", "-o", package / "lib" / ENVIRONMENT)
    run("patchelf", "--remove-rpath", package / "lib" / ENVIRONMENT)
    shutil.copy(HERE / "fonts.conf", package / "fonts")
    shutil.copy(FONT, package / "fonts")
    (package / "__init__.py").write_text('"""The GStreamer that `gstcuda` uses where this package is installed."""\n')

    version = files["libgstreamer-1.0.so.0"][1].version.partition("-")[0]
    describe(stage, f"py3-none-manylinux_{provider.glibc.replace('.', '_')}_{target.arch}", version, components)
    packed = emptied(target.folder / "packed")
    run(sys.executable, "-m", "wheel", "pack", stage, "-d", packed)
    wheel = next(packed.iterdir())
    if wheel.stat().st_size > LIMIT:
        sys.exit(f"{wheel} has more than {LIMIT} bytes")
    return Path(shutil.move(wheel, out / wheel.name))


def gather(target: Target, files: dict[str, tuple[Path, Component]], package: Path, glibc: str) -> set[Component]:
    """Copies the programs and plugins with all that they link to, and returns where they came from."""
    waiting = [(name, f"bin/{name}") for name in PROGRAMS] + [(name, f"lib/{name}") for name in LIBRARIES]
    waiting += [(f"libgst{name}.so", f"plugins/libgst{name}.so") for name in PLUGINS]
    components = {font()}
    while waiting:
        name, relative = waiting.pop()
        file = package / relative
        if file.exists():
            continue
        if name not in files:
            sys.exit(f"The runtime needs {name}, which none of its packages has")
        original, component = files[name]
        if not component.texts:
            sys.exit(f"{component.name} comes with no licence")
        components.add(component)
        run(target.tool("strip"), "--strip-unneeded", original.resolve(), "-o", file)
        file.chmod(0o755)
        links = relink(file, glibc)
        waiting += [(link, f"lib/{private(link)}") for link in links]
    return components


def relink(file: Path, glibc: str) -> list[str]:
    """Points a file at the runtime's libraries, and returns their original names."""
    elf.lower_libstdcxx(file, glibc)
    elf.check_versions(file, glibc)
    # Debian links GLib to it on every architecture, and a small system lacks it.
    if "libatomic.so.1" in elf.needed(file) and not any(name.startswith("__atomic") for name in elf.imports(file)):
        run("patchelf", "--remove-needed", "libatomic.so.1", file)
    links = [name for name in elf.needed(file) if not SYSTEM.fullmatch(name)]
    if renamed := [
        word for name in links if name != private(name) for word in ("--replace-needed", name, private(name))
    ]:
        run("patchelf", *renamed, file)
    if file.parent.name == "lib":
        run("patchelf", "--set-soname", file.name, file)
    if file.name.startswith(("libglib-2.0", "libfontconfig")):
        elf.redirect(file, {"getenv": "gstcuda_getenv"})
        run("patchelf", "--add-needed", ENVIRONMENT, file)
    # Unlike a RUNPATH, an RPATH is searched before LD_LIBRARY_PATH, where another GStreamer may be.
    run("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN" if file.parent.name == "lib" else "$ORIGIN/../lib", file)
    return links


def describe(stage: Path, tag: str, gstreamer: str, components: set[Component]) -> None:
    info = stage / f"gstcuda_runtime-{CRATE['version']}.dist-info"
    (info / "licenses").mkdir(parents=True)
    (info / "licenses/NOTICES").write_text(notices(components))
    shutil.copy(ROOT / "LICENSE", info / "licenses")
    (info / "WHEEL").write_text(f"Wheel-Version: 1.0\nGenerator: gst-plugin-cuda\nRoot-Is-Purelib: false\nTag: {tag}\n")
    (info / "METADATA").write_text(
        f"Metadata-Version: 2.4\nName: gstcuda-runtime\nVersion: {CRATE['version']}\n"
        f"Summary: GStreamer {gstreamer} for gstcuda\n"
        "License: LGPL-2.1-or-later, with other libraries under the licences in NOTICES\n"
        "License-File: NOTICES\nLicense-File: LICENSE\n"
    )
