# SPDX-License-Identifier: MPL-2.0
"""The packages of this project's own code: the .deb and the gstcuda wheel."""

import os
import shutil
import sys
from pathlib import Path

import debian
import elf
from component import crates, notices

from target import CRATE, GLIBC, ROOT, Target, emptied, run, stale

PYTHON = ROOT / "bindings/python"
sys.path.append(str(PYTHON))
import build_backend

LINKED = [
    "libc6",
    "libgcc-s1",
    "libglib2.0-0",
    "libgstreamer1.0-0",
    "libgstreamer-plugins-base1.0-0",
    "libgstreamer-gl1.0-0",
]


def linked_packages(target: Target) -> Path:
    return debian.Archive(target.folder, debian.OLDEST, target.arch).unpack(target.folder / "linked", LINKED)


def cargo_variables(target: Target) -> dict[str, str]:
    if target.profile == "dev":
        return {}
    packages, links = linked_packages(target), target.folder / "links"
    with stale(links, LINKED) as make:
        for file in packages.glob(f"*/usr/{target.libdir}/libg*.so.0") if make else ():
            (links / file.stem).symlink_to(file)
    return target.cargo_variables(links)


def finish(target: Target, file: Path) -> None:
    run(target.tool("strip"), "--strip-unneeded", file)
    # conda-forge's GCC adds its own folder.
    run("patchelf", "--remove-rpath", file)
    if target.profile == "release":
        elf.check_versions(file, GLIBC)


def deb(target: Target, out: Path) -> Path:
    plugin = build_backend.build_plugin(os.environ | cargo_variables(target), target.profile)
    work, name = emptied(target.folder / "deb"), "gstreamer1.0-rscuda"
    stage = work / "debian" / name
    libdir, docs = stage / "usr" / target.libdir, stage / "usr/share/doc" / name
    for folder in (stage / "DEBIAN", libdir / "gstreamer-1.0", libdir / "pkgconfig", docs):
        folder.mkdir(parents=True)
    library = Path(shutil.copy(plugin, libdir / "gstreamer-1.0"))
    finish(target, library)
    shutil.copytree(ROOT / "bindings/c", stage / "usr/include/gstrscuda")
    (docs / "copyright").write_text(f"{(ROOT / 'LICENSE').read_text()}\n{notices(crates(CRATE['name']))}")
    text = (ROOT / "packaging/gstrscuda.pc.in").read_text()
    values = {
        "prefix": "/usr",
        "includedir": "${prefix}/include",
        "plugindir": f"${{prefix}}/{target.libdir}/gstreamer-1.0",
        "version": CRATE["version"],
    }
    for key, value in values.items():
        text = text.replace(f"@{key}@", value)
    (libdir / "pkgconfig/gstrscuda.pc").write_text(text)

    (work / "debian/control").write_text(f"Source: {CRATE['name']}\n\nPackage: {name}\nArchitecture: any\n")
    # With a path of its own for each library, it finds neither the host's packages nor those of another release.
    packages = [f"-S{folder}" for folder in linked_packages(target).iterdir()]
    tools = emptied(work / "tools")
    for alias in ("objdump", f"{target.arch}-linux-gnu-objdump"):
        (tools / alias).symlink_to(target.tool("objdump"))
    variables = {"DEB_HOST_ARCH": target.debian, "PATH": f"{tools}:{os.environ['PATH']}"}
    depends = run("dpkg-shlibdeps", "-O", *packages, library, cwd=work, env=variables)
    files = list(stage.rglob("*"))
    author = run("git", "-C", ROOT, "log", "-1", "--format=%an <%ae>").strip()
    (stage / "DEBIAN/control").write_text(
        f"Package: {name}\nVersion: {CRATE['version']}\nArchitecture: {target.debian}\nMaintainer: {author}\n"
        f"Section: libs\nPriority: optional\nInstalled-Size: {sum(file.stat().st_size for file in files) // 1024}\n"
        f"Depends: {depends.strip().removeprefix('shlibs:Depends=')}\n"
        "Recommends: gstreamer1.0-tools, gstreamer1.0-plugins-base, gstreamer1.0-plugins-good, gstreamer1.0-plugins-bad\n"
        "Suggests: gstreamer1.0-libav, libgstreamer1.0-dev\n"
        f"Description: {CRATE['description']}\n"
        " A GStreamer plugin, with its C headers. It needs the NVIDIA driver.\n"
    )
    for path in (stage, *stage.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)
    file = out / f"{name}_{CRATE['version']}_{target.debian}.deb"
    run("dpkg-deb", "--root-owner-group", "-Zxz", "--build", stage, file)
    return file


def wheel(target: Target, out: Path) -> Path:
    variables, built = cargo_variables(target), emptied(target.folder / "wheel")
    tag = f"manylinux_{GLIBC.replace('.', '_')}" if target.profile == "release" else "linux"
    options = ["--profile", target.profile, "--locked", "--compatibility", tag, "-o", built]
    run("maturin", "build", *options, "-m", PYTHON / "Cargo.toml", env=variables)
    file = next(built.iterdir())
    with build_backend.completing(file, os.environ | variables, target.profile) as stage:
        for library in stage.glob("gstcuda/*.so"):
            finish(target, library)
        licences = next(stage.glob("*.dist-info")) / "licenses"
        licences.mkdir(exist_ok=True)
        shutil.copy(ROOT / "LICENSE", licences)
        (licences / "NOTICES").write_text(notices(crates("gstcuda-python")))
    return Path(shutil.move(file, out / file.name))
