# SPDX-License-Identifier: MPL-2.0
"""The runtime's software decoders. Every ready-made FFmpeg is either under the GPL or several times the runtime's size."""

import os
from pathlib import Path

from target import Target, run, stale

CONFIGURATION = [
    "--enable-shared",
    "--disable-static",
    "--disable-everything",
    "--disable-autodetect",
    "--disable-programs",
    "--disable-doc",
    "--disable-debug",
    "--disable-network",
    "--disable-avdevice",
    "--disable-swscale",
    "--disable-swresample",
    "--enable-pthreads",
    "--enable-decoder=h264,hevc,mpeg2video,mpeg4,mjpeg,aac",
    # For the two filter elements that gst-libav always registers.
    "--enable-filter=yadif,psnr,ssim",
]


def build(target: Target, source: Path) -> Path:
    """Returns the prefix of its libraries and headers."""
    prefix, options = target.folder / "ffmpeg", CONFIGURATION
    if not target.optimise:
        # It does not link with less, since it relies on dead code being dropped.
        prefix, options = target.folder / "ffmpeg-unoptimised", [*options, "--optflags=-O1", "--disable-asm"]
    with stale(prefix, source.name, options) as make:
        if make:
            objects = prefix / "objects"
            objects.mkdir()
            # The libraries keep this command line, so it names no folder of this machine.
            tools = target.tool("")
            path = {"PATH": f"{tools.parent}:{os.environ['PATH']}"}
            cross = [f"--cross-prefix={tools.name}", f"--arch={target.arch}", "--target-os=linux", "--prefix=/"]
            run(source / "configure", *cross, *options, cwd=objects, env=path)
            install = ["install-libs", "install-headers", f"DESTDIR={prefix}"]
            run("make", "-s", f"-j{os.cpu_count()}", *install, cwd=objects, env=path)
    return prefix
