# SPDX-License-Identifier: MPL-2.0
"""Debian's packages and sources, of any release and architecture, from the mirror that this machine uses."""

import sys
from functools import cache
from pathlib import Path
from urllib.parse import quote

from component import Component

from target import DEBIAN_NAMES, emptied, run, stale

# The oldest release whose GStreamer is new enough. What links against it runs on every later one.
OLDEST = "bookworm"
STABLE = "trixie"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


class Archive:
    """An APT state of its own, in which nothing is installed."""

    def __init__(self, folder: Path, suite: str, arch: str) -> None:
        self.folder, self.suite = folder / f"apt-{suite}", suite
        for name in ("lists/partial", "archives/partial"):
            (self.folder / name).mkdir(parents=True, exist_ok=True)
        settings = {
            "Dir::Etc::SourceList": self.folder / "sources.list",
            "Dir::Etc::SourceParts": "-",
            "Dir::State::Lists": self.folder / "lists",
            "Dir::State::status": "/dev/null",
            "Dir::Cache": self.folder,
            "APT::Architecture": DEBIAN_NAMES[arch],
            "APT::Architectures": DEBIAN_NAMES[arch],
            "APT::Install-Recommends": "false",
            "Acquire::Languages": "none",
            "Acquire::Retries": "3",
        }
        self.options = [f"-o{name}={value}" for name, value in settings.items()]
        self.is_updated = False

    def get(self, *arguments: object, cwd: Path | None = None) -> str:
        if not self.is_updated:
            kinds = ["deb", "deb-src"] if self.suite == STABLE else ["deb"]
            lines = [f"{kind} [signed-by={KEYRING}] {mirror()} {self.suite} main\n" for kind in kinds]
            (self.folder / "sources.list").write_text("".join(lines))
            run("apt-get", *self.options, "-qq", "--error-on=any", "update")
            self.is_updated = True
        return run("apt-get", *self.options, "-qq", "-y", *arguments, cwd=cwd)

    def unpack(self, folder: Path, names: list[str]) -> Path:
        """Gives each package a folder in this one, with its control files in DEBIAN."""
        with stale(folder, self.suite, names) as make:
            if make:
                self.get("download", *names, cwd=folder)
                for file in list(folder.glob("*.deb")):
                    run("dpkg-deb", "--raw-extract", file, folder / file.name.split("_")[0])
                    file.unlink()
        return folder

    def source(self, folder: Path, name: str) -> Path:
        """Unpacks a source package, with Debian's patches applied."""
        with stale(folder, self.suite, name) as make:
            if make:
                self.get("source", "--only-source", name, cwd=folder)
        return next(path for path in folder.iterdir() if path.is_dir())

    def root(self, folder: Path, names: list[str]) -> None:
        """Unpacks packages with all that they depend on. No script of theirs is run, so any architecture will do."""
        archives = emptied(self.folder / "archives")
        self.get("install", "--download-only", *names)
        for file in [*archives.glob("*.deb"), *(name for name in names if name.endswith(".deb"))]:
            run("dpkg-deb", "--extract", file, folder)


def address(source: str, version: str) -> str:
    """Where Debian keeps a source package for good."""
    return f"https://snapshot.debian.org/package/{source}/{quote(version)}/"


def from_source(folder: Path, licence: str, text: str) -> Component:
    """Describes what is built from an unpacked source package."""
    name, version = (folder / "debian/changelog").read_text().split()[:2]
    return Component(name, version.strip("()"), licence, (address(name, version.strip("()")),), (folder / text,))


@cache
def mirror() -> str:
    found = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").split()
    if not found:
        sys.exit("APT knows no mirror of Debian. Run this on Debian 12 or later, after `apt-get update`.")
    return found[0]
