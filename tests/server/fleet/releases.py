"""What both the recorder of a release and its tests need. See tests/data/README.md."""

import inspect
import re
import subprocess
import sys

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from processes import BUILD, PROGRAM, ROOT

RELEASES = ROOT / "tests/data/releases"
# Users get these from a call, and never construct one.
RESULTS = re.compile(r"\.(Explanation|Function|Program|Plan|TensorMap)\.__init__")


def current_schema():
    command = ["protoc", f"-I{ROOT}/proto", "--include_imports", "--descriptor_set_out=/dev/stdout"]
    return subprocess.check_output([*command, "permuted/internal/messages.proto"])


class Schema:
    def __init__(self, descriptor_set):
        self.files = descriptor_pb2.FileDescriptorSet.FromString(descriptor_set).file
        self.pool = descriptor_pool.DescriptorPool()
        for file in self.files:
            self.pool.Add(file)

    def types_of(self, method):
        """The classes of its request and its reply."""
        found = self.pool.FindMethodByName(f"permuted.v1.KernelService.{method}")
        return [message_factory.GetMessageClass(t) for t in (found.input_type, found.output_type)]

    def promises(self):
        """A line for each method, field and enum value that users send or store."""
        lines = set()
        for file in self.files:
            for service in file.service:
                lines |= {f"{m.name} {m.input_type} {m.output_type}" for m in service.method}
            for message in file.message_type:
                if file.package == "permuted.v1" or message.name in ("Compiled", "TuningRecord"):
                    lines |= promises_of(message, file.package)
        return lines


def promises_of(message, scope):
    name = f"{scope}.{message.name}"
    lines = {f"{name}.{v.name} {v.number}" for enum in message.enum_type for v in enum.value}
    for f in message.field:
        oneof = message.oneof_decl[f.oneof_index].name if f.HasField("oneof_index") else ""
        lines.add(
            f"{name}.{f.name} {f.json_name} {f.number} {f.label} {f.type} {f.type_name} {oneof}"
        )
    return lines.union(*(promises_of(nested, name) for nested in message.nested_type))


def command_surface(*command):
    text = subprocess.check_output([PROGRAM, *command, "--help"], text=True)
    options, _, commands = text.partition("Subcommands:\n")
    # A group's flags are indented further, and the text that describes a flag further still.
    spellings = re.findall(r"^ {2,4}(-\S+)", options, re.MULTILINE)
    flags = re.findall(r"--[a-z0-9-]+", " ".join(spellings))
    lines = {" ".join(["command", *command, flag]) for flag in flags}
    names = re.findall(r"^  ([a-z]+) ", commands, re.MULTILINE)
    return lines.union(*(command_surface(*command, name) for name in names))


def options_in(keywords):
    """Those that `**keywords` stands for. test_fields.py holds these classes to the library's."""
    from permuted import _options

    if keywords.name == "sizes_and_options":
        return ["out", *_options.OptionsWithCopy.__annotations__]
    unpacked = re.fullmatch(r"Unpack\[_options\.(\w+)\]", str(keywords.annotation))
    return getattr(_options, unpacked[1]).__annotations__ if unpacked else []


def python_surface(thing, path):
    lines = {f"python {path}"}
    if inspect.isfunction(thing):
        for at, parameter in enumerate(inspect.signature(thing).parameters.values()):
            place = "keyword" if parameter.kind == parameter.KEYWORD_ONLY else at
            lines.add(f"python {path} {parameter.name} {place}")
            if parameter.kind == parameter.VAR_KEYWORD:
                lines |= {f"python {path} {name} keyword" for name in options_in(parameter)}
    elif inspect.ismodule(thing) or inspect.isclass(thing):
        public = [name for name in vars(thing) if not name.startswith("_") or name == "__init__"]
        for name in getattr(thing, "__all__", public):
            lines |= python_surface(getattr(thing, name), f"{path}.{name}")
    return lines


def public_surface():
    """A line for each flag, C function, and Python name, parameter and option."""
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", BUILD / "libpermuted.so"])
    functions = {f"c {name}" for name in re.findall(r" T (permuted_\w+)", symbols.decode())}
    sys.path.append(str(BUILD / "python"))
    import permuted

    names = {line for line in python_surface(permuted, "permuted") if not RESULTS.search(line)}
    return command_surface() | functions | names
