# SPDX-License-Identifier: MPL-2.0
"""Other people's code that goes into a package, and the notices that must go with it."""

import json
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from target import ROOT, run


@dataclass(frozen=True)
class Component:
    name: str
    version: str
    licence: str
    sources: tuple[str, ...]
    texts: tuple[Path, ...]

    def check(self) -> None:
        if all(re.search(r"(?<!L)GPL", choice) for choice in self.licence.split(" OR ")):
            sys.exit(f"{self.name} is under {self.licence}, and no GPL code may be shipped")
        if not self.sources:
            sys.exit(f"The address of {self.name}'s source is unknown")


def notices(components: Iterable[Component]) -> str:
    """An index, and then each distinct licence text once."""
    index: list[str] = []
    texts: dict[str, list[str]] = {}
    for component in sorted(set(components), key=lambda each: (each.name, each.version, each.sources)):
        component.check()
        sources = "".join(f"  Source: {source}\n" for source in component.sources)
        index.append(f"{component.name} {component.version}\n  Licence: {component.licence}\n{sources}")
        for file in component.texts:
            texts.setdefault(file.read_text(errors="replace"), []).append(f"{component.name}: {file.name}")
    rule = "=" * 100
    return "\n".join([*index, *(f"{rule}\n{chr(10).join(names)}\n{rule}\n{text}" for text, names in texts.items())])


def crates(package: str) -> list[Component]:
    """The crates that are linked into one of this workspace's, and the built-in font."""
    manifest = ["--locked", "--manifest-path", ROOT / "Cargo.toml"]
    tree = run("cargo", "tree", *manifest, "-p", package, "-e", "normal,no-proc-macro", "--prefix", "none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    host = run("rustc", "--print", "host-tuple").strip()
    metadata = json.loads(run("cargo", "metadata", *manifest, "--format-version", 1, "--filter-platform", host))
    found = [font()]
    for crate in metadata["packages"]:
        if crate["source"] and (crate["name"], f"v{crate['version']}") in linked:
            files = sorted(Path(crate["manifest_path"]).parent.iterdir())
            texts = [
                file for file in files if file.is_file() and re.match("(?i)licen[cs]e|copying|copyright", file.name)
            ]
            source = crate["repository"] or f"the crate {crate['name']}"
            found.append(Component(crate["name"], crate["version"], crate["license"], (source,), tuple(texts)))
    return found


FONT = ROOT / "src/elements/overlay/font/Roboto-Medium.ttf"


def font() -> Component:
    texts = (FONT.with_name("README.md"), FONT.with_name("LICENSE"))
    return Component("Roboto", "2.138", "Apache-2.0", ("https://github.com/googlefonts/roboto-2",), texts)
