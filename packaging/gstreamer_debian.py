# SPDX-License-Identifier: MPL-2.0
"""The runtime's files for aarch64: the GStreamer of Debian's stable release."""

import re
from pathlib import Path

import debian
from component import Component

from target import Target

# A copyright file covers a whole source package, its tools and tests too. These are the licences of the files that
# are taken. A library that is in none of these packages stops the build.
LICENCES = {
    "LGPL-2.1-or-later": """
        libgstreamer1.0-0 gstreamer1.0-tools libgstreamer-plugins-base1.0-0 libgstreamer-plugins-bad1.0-0
        libgstreamer-gl1.0-0 gstreamer1.0-plugins-base gstreamer1.0-plugins-good gstreamer1.0-plugins-bad gstreamer1.0-x
        gstreamer1.0-libav libglib2.0-0t64 libmount1 libblkid1 libpango-1.0-0 libpangocairo-1.0-0 libpangoft2-1.0-0
        libfribidi0 libthai0 libdatrie1 libgudev-1.0-0 libudev1 libgraphite2-3 libv4l-0t64 libv4lconvert0t64""",
    "LGPL-2.1-only OR MPL-1.1": "libcairo2",
    "MIT": """
        libffi8 libexpat1 libharfbuzz0b libpixman-1-0 libbrotli1 libdrm2 libgbm1 libegl1 libgl1 libglx0 libglvnd0
        libwayland-client0 libwayland-cursor0 libwayland-egl1 libwayland-server0 libx11-6 libx11-xcb1 libxcb1
        libxcb-render0 libxcb-shm0 libxext6 libxrender1 libxau6 libxdmcp6""",
    "HPND-sell-variant": "libfontconfig1",
    "FTL OR GPL-2.0-or-later": "libfreetype6",
    "BSD-2-Clause": "libaom3 libopenh264-8",
    "BSD-3-Clause": "libpcre2-8-0 liborc-0.4-0t64 libvpx9",
    "BSD-3-Clause OR GPL-2.0-only": "libcap2",
    "IJG AND BSD-3-Clause AND Zlib": "libjpeg62-turbo",
    "libpng-2.0": "libpng16-16t64",
    "bzip2-1.0.6": "libbz2-1.0",
    "Zlib": "zlib1g",
    "LicenseRef-public-domain": "libselinux1",
}
glibc = "2.39"


def files(target: Target, ffmpeg: Path) -> dict[str, tuple[Path, Component]]:
    """Every file that could go into the runtime, by its name. Its gst-libav fits the FFmpeg of the same release."""
    licences = {name: licence for licence, names in LICENCES.items() for name in names.split()}
    archive = debian.Archive(target.folder, debian.STABLE, target.arch)
    packages = archive.unpack(target.folder / "gstreamer", list(licences))
    found = {}
    for name, licence in licences.items():
        control = dict(re.findall(r"(?m)^(\S+): (.*)", (packages / name / "DEBIAN/control").read_text()))
        source, _, version = control.get("Source", name).partition(" ")
        version = version.strip("()") or control["Version"]
        # Some packages only link to the folder of another from the same source.
        folder = packages / name / "usr/share/doc" / name
        owner = folder.readlink().name if folder.is_symlink() else name
        notice = packages / owner / "usr/share/doc" / owner / "copyright"
        common = sorted(set(re.findall(r"/usr/share/common-licenses/[\w.-]*\w", notice.read_text())))
        texts = (notice, *(file for file in map(Path, common) if file.is_file()))
        component = Component(name, version, licence, (debian.address(source, version),), texts)
        for pattern in ("usr/bin/*", f"usr/{target.libdir}/**/*"):
            found |= {file.name: (file, component) for file in (packages / name).glob(pattern) if file.is_file()}
    return found
