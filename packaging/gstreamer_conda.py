# SPDX-License-Identifier: MPL-2.0
"""The runtime's files for x86-64: conda-forge's GStreamer, with the codec plugins that it lacks."""

import json
import re
from dataclasses import replace
from pathlib import Path

import debian
from component import Component

from target import GLIBC, Target, conda_environment, run, stale

PACKAGES = ["gstreamer=1.28", "gst-plugins-base", "gst-plugins-good", "gst-plugins-bad", "openh264", "aom"]
GSTREAMER = [
    "gstvideo-1.0",
    "gstaudio-1.0",
    "gstpbutils-1.0",
    "gstbase-1.0",
    "gstreamer-1.0",
    "gobject-2.0",
    "glib-2.0",
]
# Each plugin's source package, and the flags that its meson.build would add.
COMPILED = {
    "libav": (
        "gst-libav1.0",
        [
            '-DLIBAV_SOURCE="gstcuda-runtime"',
            "-DFFMPEG_LIBDIR=NULL",
            "-DHAVE_UNISTD_H",
            "-lavfilter",
            "-lavformat",
            "-lavcodec",
            "-lavutil",
        ],
    ),
    "aom": ("gst-plugins-bad1.0", ["-DHAVE_LIBAOM_3", "-DHAVE_LIBAOM_3_2", "-laom"]),
    "openh264": ("gst-plugins-bad1.0", ["-lopenh264", "-lstdc++"]),
}
# OpenH264 holds no frame back, and answers this with an error on the terminal at the end of every stream.
DRAIN = "while ((gst_openh264enc_handle_frame (encoder, NULL)) == GST_FLOW_OK);"
glibc = GLIBC


def files(target: Target, ffmpeg: Path) -> dict[str, tuple[Path, Component]]:
    """Every file that could go into the runtime, by its name."""
    prefix = conda_environment(target.folder / "gstreamer", *PACKAGES)
    records = [json.loads(file.read_text()) for file in sorted(prefix.glob("conda-meta/*.json"))]
    # The packages' own copies, since the installed ones have the prefix written into them.
    folders = [Path(record["extracted_package_dir"]) for record in records]
    components = [described(record, folder / "info") for record, folder in zip(records, folders, strict=True)]
    # Of the packages that are made from one source, as FreeType's are, only one may have the licence.
    texts = {component.sources: component.texts for component in components if component.texts}
    found = {}
    for record, folder, component in zip(records, folders, components, strict=True):
        component = replace(component, texts=component.texts or texts.get(component.sources, ()))
        for name in record["files"]:
            if re.fullmatch(r"(bin|lib|lib/gstreamer-1.0|libexec/gstreamer-1.0)/[^/]+", name):
                found[Path(name).name] = folder / name, component
    archive = debian.Archive(target.folder, debian.STABLE, target.arch)
    for name, (package, flags) in COMPILED.items():
        source = archive.source(target.work / "sources" / package, package)
        component = debian.from_source(source, "LGPL-2.1-or-later", "COPYING")
        if name == "openh264":
            encoder = source / "ext/openh264/gstopenh264enc.cpp"
            encoder.write_text(encoder.read_text().replace(DRAIN, ""))
            component = replace(component, sources=(*component.sources, f"{encoder.name} without the line: {DRAIN}"))
        found[f"libgst{name}.so"] = compiled(target, source / "ext" / name, flags, prefix, ffmpeg), component
    return found


def described(record: dict[str, str], info: Path) -> Component:
    recipes = [file for name in ("rendered_recipe.yaml", "meta.yaml") if (file := info / "recipe" / name).exists()]
    addresses = (
        re.findall(r"(?m)^[ -]*(?:url: |git: |git_url: |- )(https?://\S+)", recipes[0].read_text()) if recipes else []
    )
    # The rest are the packages that it was built with.
    sources = [address for address in dict.fromkeys(addresses) if "/conda-forge" not in address]
    extra = json.loads((info / "about.json").read_text()).get("extra", {})
    if "remote_url" in extra and "sha" in extra:
        sources.append(f"{extra['remote_url']}/tree/{extra['sha']}")
    texts = sorted(file for file in (info / "licenses").rglob("*") if file.is_file())
    return Component(record["name"], record["version"], record.get("license", ""), tuple(sources), tuple(texts))


def compiled(target: Target, source: Path, flags: list[str], prefix: Path, ffmpeg: Path) -> Path:
    folder = target.folder / f"plugin-{source.name}"
    plugin = folder / f"libgst{source.name}.so"
    project, version = source.parents[1].name.rsplit("-", 1)
    level = "-O2" if target.optimise else "-O0"
    with stale(folder, version, flags, level, DRAIN) as make:
        if make:
            strings = {
                "PACKAGE": project.removesuffix("1.0"),
                "VERSION": version,
                "PACKAGE_VERSION": version,
                "GST_LICENSE": "LGPL",
                "GST_PACKAGE_NAME": "gstcuda-runtime",
                "GST_PACKAGE_ORIGIN": "https://gstreamer.freedesktop.org",
            }
            (folder / "config.h").write_text("".join(f'#define {name} "{text}"\n' for name, text in strings.items()))
            headers = ["include", "include/gstreamer-1.0", "include/glib-2.0", "lib/glib-2.0/include"]
            run(
                target.tool("gcc"),
                *[level, "-shared", "-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing", "-DHAVE_CONFIG_H"],
                *[f"-I{folder}", f"-I{ffmpeg}/include", *(f"-I{prefix / name}" for name in headers)],
                *sorted(file.name for file in source.glob("*.c*")),
                *["-Wl,--as-needed,-z,defs,-z,now,-z,nodelete", f"-L{ffmpeg}/lib", f"-L{prefix}/lib", *flags],
                *[*(f"-l{name}" for name in GSTREAMER), "-lm", "-pthread", "-o", plugin],
                cwd=source,
            )
    return plugin
