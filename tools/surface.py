# SPDX-License-Identifier: MPL-2.0
"""Compares the public surface with tests/surface.txt. `tools/surface` runs it.

A line there is `SUBJECT: PROMISE`. Caps are kept while their template takes all of them, and any other promise
while all its words remain.
"""

import inspect
import re
import shlex
import subprocess
import sys
import types
from pathlib import Path
from unittest import mock

import gi

gi.require_versions({"Gst": "1.0", "GstVideo": "1.0"})
from gi.repository import GObject, Gst, GstVideo

ROOT = Path(__file__).parents[1]
SNAPSHOT = ROOT / "tests/surface.txt"
FLAGS = {
    "readable": GObject.ParamFlags.READABLE,
    "writable": GObject.ParamFlags.WRITABLE,
    "controllable": Gst.PARAM_CONTROLLABLE,
    "mutable-playing": Gst.PARAM_MUTABLE_PLAYING,
}


def property_words(instance, spec):
    yield spec.value_type.name
    yield from (name for name, flag in FLAGS.items() if spec.flags & flag)
    if hasattr(spec, "minimum"):
        yield f"range={spec.minimum}..{spec.maximum}"
    if spec.value_type.name == "GstValueArray":
        _, array = Gst.util_get_object_array(instance, spec.name)
        yield "default=" + ",".join(str(array.get_nth(index)) for index in range(array.n_values))
        return
    value = instance.get_property(spec.name)
    if isinstance(value, Gst.Structure):
        names = map(value.nth_field_name, range(value.n_fields()))
        yield from (f"{name}={value.get_field_type(name).name}" for name in names)
    elif spec.value_type.is_a(GObject.TYPE_ENUM):
        yield from (f"{known.value_nick}={number}" for number, known in value.__enum_values__.items())
        yield f"default={value.value_nick}"
    else:
        yield f"default={value}"


def properties(subject, instance):
    """Those of the base classes are GStreamer's promise, and differ between its versions."""
    for spec in instance.list_properties():
        if spec.owner_type.name.startswith("GstRsCuda") or spec.owner_type.is_interface():
            yield f"{subject} property {spec.name}", " ".join(property_words(instance, spec))


def element(name, instance):
    kinds, parent = [interface.name for interface in instance.__gtype__.interfaces], instance.__gtype__
    while (parent := parent.parent) != Gst.Element.__gtype__:
        kinds += [] if parent.name.startswith("GstRsCuda") else [parent.name]
    yield f"{name} is", " ".join(kinds)
    yield from properties(name, instance)
    for template in instance.get_pad_template_list():
        pad = f"{name} pad {template.name_template}"
        yield pad, f"{template.direction.value_nick} {template.presence.value_nick}"
        yield f"{pad} caps", template.get_caps().to_string()
        if template.presence == Gst.PadPresence.REQUEST:
            yield from properties(pad, instance.request_pad(template))


def elements():
    """An element is described once, under the first of its names."""
    first_names = {}
    for factory in sorted(Gst.Registry.get().get_feature_list_by_plugin("rscuda"), key=Gst.Object.get_name):
        name, instance = factory.get_name(), factory.create()
        first = first_names.setdefault(instance.__gtype__, name)
        yield f"element {name}", f"{first} rank={factory.get_rank()}"
        if first == name:
            yield from element(name, instance)


def c_functions(library):
    """Those that a header declares and the library exports."""
    exported = subprocess.check_output(["nm", "-D", "--defined-only", "-j", library], text=True).split()
    flags = shlex.split(subprocess.check_output(["pkg-config", "--cflags", "gstreamer-1.0"], text=True))
    for header in sorted(ROOT.glob("bindings/c/*.h")):
        # After an error gcc removes that file, and as root it could remove /dev/stdout.
        command = ["gcc", "-fsyntax-only", "-aux-info", "/proc/self/fd/1", *flags, "-xc", header]
        prototypes = subprocess.check_output(command, text=True)
        for result, name, arguments in re.findall(r"extern (.*?)(gst_rs_cuda_\w+) (.*);", prototypes):
            if name in exported:
                yield f"c {name}", re.sub(r"\s", "", result + arguments)


def signature_words(function):
    """A new argument breaks no caller if it has a default, and moves no other."""
    parameters = inspect.signature(function).parameters.values()
    for place, parameter in enumerate(parameters):
        word = str(parameter.replace(annotation=parameter.empty))
        yield word if parameter.kind == parameter.KEYWORD_ONLY else f"{place}:{word}"
    named = (p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
    yield "required=" + ",".join(p.name for p in named if p.default is p.empty)


def python():
    """The signatures are all in the package's Python files, so its native module need not be built."""
    sys.path.insert(0, str(ROOT / "bindings/python"))
    sys.modules["gstcuda._native"] = mock.MagicMock(Error=type("Error", (), {}))
    import gstcuda

    yield "python gstcuda", " ".join(gstcuda.__all__)
    protocols = ("__iter__", "__enter__", "__exit__", "__dlpack__", "__dlpack_device__")
    for name in gstcuda.__all__:
        item = getattr(gstcuda, name)
        if item.__module__.startswith("gstcuda"):
            yield f"python {name}()", " ".join(signature_words(item))
            members = [m for m in dir(item) if m in protocols or not m.startswith("_")]
            methods = [m for m in members if isinstance(getattr(item, m), types.FunctionType)]
            if inspect.isclass(item):
                yield f"python {name}", " ".join(sorted({*members, *item.__annotations__} - {*methods}))
            yield from ((f"python {name}.{m}()", " ".join(signature_words(getattr(item, m)))) for m in methods)


def with_known_formats(text):
    """A later GStreamer has more formats, and the snapshot may have been made with it."""

    def known(match):
        names = [name for name in match[1].split(", ") if int(GstVideo.video_format_from_string(name))]
        return f"format=(string){{ {', '.join(names)} }}"

    if text.startswith("video/x-bayer"):
        return Gst.Caps.from_string(text)
    return Gst.Caps.from_string(re.sub(r"(?<= )format=\(string\)\{ (.*?) \}", known, text))


def lost(subject, promise, now):
    """What `now` lacks of `promise`."""
    if now is None:
        return "all of it"
    if subject.endswith(" caps"):
        parts = promise.split("; ")
        return "; ".join(part for part in parts if not with_known_formats(part).is_subset(Gst.Caps.from_string(now)))
    return " ".join(word for word in promise.split() if word not in now.split())


def main(library, add=False):
    Gst.init(None)
    Gst.Plugin.load_file(library)
    current = dict([*elements(), *c_functions(library), *python()])
    promised = dict(line.partition(":")[::2] for line in SNAPSHOT.read_text().splitlines())
    promised = {subject: promise.strip() for subject, promise in promised.items()}

    broken = {s: missing for s, promise in promised.items() if (missing := lost(s, promise, current.get(s)))}
    for subject, missing in broken.items():
        print(f"{subject} has lost {missing}")
    if broken:
        sys.exit(f"The public surface has shrunk or changed, with {Gst.version_string()}")
    new = {subject: now for subject, now in current.items() if lost(subject, now, promised.get(subject))}
    if add:
        SNAPSHOT.write_text("".join(f"{s}: {p}".rstrip() + "\n" for s, p in sorted((promised | new).items())))
    print(f"The {len(promised)} promises of the public surface hold with {Gst.version_string()}")
    if new:
        print("Added:" if add else "New, for `tools/surface --add`:", ", ".join(new))


if __name__ == "__main__":
    main(sys.argv[1], "--add" in sys.argv)
