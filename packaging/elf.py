# SPDX-License-Identifier: MPL-2.0
"""Reads and changes what a shared library asks of the dynamic linker."""

import struct
import sys
import tempfile
from pathlib import Path

from elftools.elf.elffile import ELFFile

from target import run

# The newest symbol versions that each manylinux tag allows, by its glibc.
CEILINGS = {
    "2.28": {"GLIBC": "2.28", "GLIBCXX": "3.4.24", "CXXABI": "1.3.11", "GCC": "7.0.0"},
    "2.39": {"GLIBC": "2.39", "GLIBCXX": "3.4.33", "CXXABI": "1.3.15", "GCC": "14.0.0"},
}
# What GCC 11 and 12 added to libstdc++ and nvcodec calls, with an older function that does as well. A private libstdc++
# is no way out: its unique symbols would be shared with the one that PyTorch loads.
OLDER_LIBSTDCXX = {
    "_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE": None,
    "_ZSt28__throw_bad_array_new_lengthv": "_ZSt17__throw_bad_allocv",
    "_ZSt21__glibcxx_assert_failPKciS0_S0_": "_ZSt9terminatev",
}


def needed(file: Path) -> list[str]:
    return run("patchelf", "--print-needed", file).split()


def imports(file: Path) -> set[str]:
    with file.open("rb") as stream:
        symbols = ELFFile(stream).get_section_by_name(".dynsym").iter_symbols()
        return {symbol.name for symbol in symbols if symbol["st_shndx"] == "SHN_UNDEF"}


def redirect(file: Path, names: dict[str, str]) -> None:
    """Makes the file call other functions, in whatever version it finds them."""
    run("patchelf", *(word for name in names for word in ("--clear-symbol-version", name)), file)
    with tempfile.NamedTemporaryFile("w") as table:
        table.writelines(f"{old} {new}\n" for old, new in names.items())
        table.flush()
        run("patchelf", "--rename-dynamic-symbols", table.name, file)


def is_too_new(version: str, glibc: str) -> bool:
    family, _, number = version.partition("_")
    ceiling = CEILINGS[glibc].get(family)
    if ceiling is None or not number[0].isdigit():
        return False
    return list(map(int, number.split("."))) > list(map(int, ceiling.split(".")))


def lower_libstdcxx(file: Path, glibc: str) -> None:
    """Lets the file load with the libstdc++ of its manylinux tag, if it calls nothing newer but the table's."""
    with file.open("rb") as stream:
        elf = ELFFile(stream)
        needs = elf.get_section_by_name(".gnu.version_r")
        entries = []
        offset = needs["sh_offset"] if needs else 0
        for library, versions in needs.iter_versions() if needs else ():
            at = offset + library["vn_aux"]
            for version in versions:
                entries.append((at, version))
                at += version["vna_next"]
            offset += library["vn_next"]
        newer = [
            (at, entry) for at, entry in entries if entry.name.startswith("GLIBCXX") and is_too_new(entry.name, glibc)
        ]
        if not newer:
            return
        indices = {entry["vna_other"] for _, entry in newer}
        versions = elf.get_section_by_name(".gnu.version").iter_symbols()
        symbols = {symbol.name for symbol in versions if symbol["ndx"] in indices}
    if unknown := symbols - OLDER_LIBSTDCXX.keys():
        sys.exit(f"{file.name} needs a new libstdc++ for {', '.join(sorted(unknown))}")
    # The loader checks every version that is listed, whether or not a symbol still has it.
    oldest = next(entry for _, entry in entries if entry.name == "GLIBCXX_3.4")
    data = bytearray(file.read_bytes())
    for at, _ in newer:
        struct.pack_into("<I", data, at, oldest["vna_hash"])
        struct.pack_into("<I", data, at + 8, oldest["vna_name"])
    file.write_bytes(data)
    redirect(file, {name: OLDER_LIBSTDCXX[name] or name for name in symbols})


def check_versions(file: Path, glibc: str) -> None:
    with file.open("rb") as stream:
        needs = ELFFile(stream).get_section_by_name(".gnu.version_r")
        names = [version.name for _, versions in (needs.iter_versions() if needs else ()) for version in versions]
    if newer := [name for name in names if is_too_new(name, glibc)]:
        sys.exit(f"{file.name} needs {', '.join(newer)}, which a system with glibc {glibc} may lack")
