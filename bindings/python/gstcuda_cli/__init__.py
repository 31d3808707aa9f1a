# SPDX-License-Identifier: MPL-2.0
"""The `gstcuda` command. It is a package of its own, so that it still runs where `import gstcuda` fails."""

from __future__ import annotations

import os
import shutil
import signal
import sys
from pathlib import Path

from . import doctor

USAGE = """\
usage: gstcuda launch [OPTION...] PIPELINE   gst-launch-1.0, with this package's GStreamer and plugin
       gstcuda inspect [OPTION...] [NAME]    gst-inspect-1.0, likewise
       gstcuda doctor                        checks the driver, the cards, GStreamer and the codecs"""


def main() -> int | str:
    match sys.argv[1:]:
        case ["launch" | "inspect" as tool, *arguments]:
            return execute(f"gst-{tool}-1.0", arguments)
        case ["doctor"]:
            return doctor.main()
        case ["-h" | "--help"] | ["doctor", "-h" | "--help"]:
            print(USAGE)
            return 0
    print(USAGE, file=sys.stderr)
    return 2


def without_commas(file: Path) -> str:
    """A name for the file that can stand in a list of GStreamer's, in this process or the one that it becomes."""
    if "," not in str(file):
        return str(file)
    folder = os.open(file.parent, os.O_PATH)
    os.set_inheritable(folder, True)
    return f"/proc/self/fd/{folder}/{file.name}"


def execute(tool: str, arguments: list[str]) -> str:
    """Becomes one of GStreamer's tools, or returns why it cannot."""
    try:
        from gstcuda import _runtime
    except ImportError as error:
        return f"gstcuda: {error}"
    environment = dict(os.environ)
    if runtime := _runtime.folder:
        program = str(runtime / "bin" / tool)
        environment["GST_REGISTRY_1_0"] = str(_runtime.registry(runtime))
        # For the plugin, which names no folder. Only GStreamer's libraries have their usual names there.
        environment["LD_LIBRARY_PATH"] = ":".join(filter(None, [str(runtime / "lib"), os.getenv("LD_LIBRARY_PATH")]))
    elif not (program := shutil.which(tool) or ""):
        return f"gstcuda: {tool} was not found. Install gstreamer1.0-tools, or the gstcuda-runtime wheel."
    # Loaded first, it keeps the names that it shares with nvcodec.
    plugin = [f"--gst-plugin-load={without_commas(_runtime.PLUGIN)}"] if _runtime.PLUGIN.exists() else []
    # Python ignores these, and the tool would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execve(program, [tool, *plugin, *arguments], environment)
