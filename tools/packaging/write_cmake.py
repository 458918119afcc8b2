"""Translates //tools/packaging:libferry into CMake, so that pip builds it without Bazel.

python/CMakeLists.txt runs this, and defines the ferry_* functions that the result calls.
"""

import argparse
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from build_files import BuildFileError, Target, Workspace, path_of

LIBRARY = "//tools/packaging:libferry"
# Installed too, though the library does not depend on them.
HEADERS_ONLY = ["//interop:eigen"]
# Every header is found as "ferry/PATH" and every object is linked, so the last four change nothing.
LIBRARY_ATTRIBUTES = (
    "srcs hdrs textual_hdrs copts local_defines linkopts deps implementation_deps "
    "alwayslink include_prefix linkstatic strip_include_prefix"
).split()
SHARED_LIBRARY_ATTRIBUTES = (
    "deps shared_lib_name user_link_flags additional_linker_inputs exports_filter"
).split()
DEPENDENCY_ATTRIBUTES = "folders header is_in_libferry linkopts package subdirectory target".split()
# What a genrule's command may use: its sources, and an escaped dollar.
MAKE_VARIABLE = re.compile(r"\$(<|\(SRCS\)|\$)")


def call(function: str, *arguments: object) -> str:
    """A CMake command. Brackets keep CMake from expanding anything in the arguments."""
    return function + "(" + "".join(f"\n  [=[{argument}]=]" for argument in arguments) + ")\n"


def write_if_changed(file: Path, text: str) -> None:
    """Keeps the file's time otherwise, so that nothing is compiled again."""
    if not file.exists() or file.read_text(encoding="utf-8") != text:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")


def needs_newer_cpu(library: Target) -> bool:
    return any(flag.startswith("-m") for flag in library.strings("copts"))


class Translator:
    """Writes generated sources into `output`, and returns the CMake that builds them."""

    def __init__(self, workspace: Workspace, output: Path) -> None:
        self._workspace = workspace
        self._output = output
        self._inputs: set[Path] = set()

    def translate(self) -> str:
        shared = self._workspace.target(LIBRARY)
        shared.require("cc_shared_library", SHARED_LIBRARY_ATTRIBUTES)
        libraries = self._workspace.reached(shared.labels("deps"), "deps", "implementation_deps")
        for library in libraries:
            library.require("cc_library", LIBRARY_ATTRIBUTES)
        # Of an inline function that several objects define, the linker keeps the first. That must
        # not be a copy with instructions that the CPU may lack.
        libraries.sort(key=needs_newer_cpu)
        commands = [*self._dependencies(libraries)]
        for library in libraries:
            commands += self._objects(library)
        commands.append(self._link(shared, libraries))
        headers = self._workspace.public_headers(shared.labels("deps") + HEADERS_ONLY)
        commands.append(call("ferry_headers", *headers))
        commands.append(call("ferry_inputs", *sorted(self._inputs | self._workspace.files_read)))
        return "".join(commands)

    def _dependencies(self, libraries: list[Target]) -> Iterator[str]:
        known = self._workspace.repositories("//third_party:deps.bzl", "ferry_dependencies")
        labels = {
            label
            for library in libraries
            for label in library.labels("deps") + library.labels("implementation_deps")
        }
        for label in sorted(label for label in labels if label.startswith("@")):
            name = label[1:].partition("//")[0]
            if name not in known:
                raise BuildFileError(f"third_party/deps.bzl does not declare {label}")
            found = known[name]
            found.require("system_library", DEPENDENCY_ATTRIBUTES)
            header, package = found.attributes["header"], found.attributes["package"]
            below = found.attributes.get("subdirectory", ".")
            yield call("ferry_dependency", name, header, below, package, *found.strings("linkopts"))
        yield call("ferry_require_dependencies")

    def _objects(self, library: Target) -> Iterator[str]:
        for label in library.labels("hdrs") + library.labels("textual_hdrs"):
            self._file(label)
        sources = [self._file(label) for label in library.labels("srcs")]
        for source in sources:
            if source.suffix != ".cc":
                raise BuildFileError(f"{library.label} has a source that is not C++: {source}")
        if not sources:
            return
        name = path_of(library.label).replace("/", "_")
        copts = library.strings("copts")
        if any("$" in flag for flag in copts):
            raise BuildFileError(f"{library.label} has a variable in its copts")
        defines = ["-D" + define for define in library.strings("local_defines")]
        yield call("ferry_objects", name, "SOURCES", *sources, "OPTIONS", *copts, *defines)

    def _file(self, label: str) -> Path:
        """The file that `label` names. If it is a genrule or its output, runs the genrule."""
        if (file := self._workspace.root / path_of(label)).is_file():
            return file
        package = label.removeprefix("//").partition(":")[0]
        for rule in self._workspace.targets_in(package).values():
            if rule.kind == "genrule" and label in [rule.label, *rule.labels("outs")]:
                return self._generate(rule)
        raise BuildFileError(f"{label} is neither a file nor a genrule's output")

    def _generate(self, rule: Target) -> Path:
        rule.require("genrule", ["cmd", "outs", "srcs"])
        command = rule.attributes["cmd"].removesuffix("> $@")
        if len(rule.labels("outs")) != 1 or "$" in MAKE_VARIABLE.sub("", command):
            raise BuildFileError(f"{rule.label} must have the form 'COMMAND $(SRCS) > $@'")
        command = MAKE_VARIABLE.sub(lambda match: "$" if match[0] == "$$" else '"$@"', command)
        sources = [path_of(label) for label in rule.labels("srcs")]
        root = self._workspace.root
        self._inputs.update(root / source for source in sources)
        text = subprocess.check_output(
            ["sh", "-ec", command, "sh", *sources], cwd=root, encoding="utf-8"
        )
        file = self._output / "generated" / path_of(rule.labels("outs")[0])
        write_if_changed(file, text)
        return file

    def _link(self, shared: Target, libraries: list[Target]) -> str:
        flags = shared.strings("user_link_flags")
        inputs = []
        for label in shared.labels("additional_linker_inputs"):
            inputs.append(self._workspace.root / path_of(label))
            flags = [flag.replace(f"$(location {label})", str(inputs[-1])) for flag in flags]
        flags += [flag for library in libraries for flag in library.strings("linkopts")]
        if any("$(" in flag for flag in flags):
            raise BuildFileError(f"{shared.label} has a variable in its link flags: {flags}")
        name = shared.attributes["shared_lib_name"]
        return call("ferry_link", name, "OPTIONS", *flags, "INPUTS", *inputs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the folder with Ferry's WORKSPACE")
    parser.add_argument("output", type=Path, help="where targets.cmake and generated sources go")
    parser.add_argument("--cpu", required=True, help="such as x86_64")
    options = parser.parse_args()
    workspace = Workspace(options.root, options.cpu)
    try:
        text = Translator(workspace, options.output).translate()
    except BuildFileError as error:
        sys.exit(f"Cannot translate {LIBRARY} for CMake: {error}")
    write_if_changed(options.output / "targets.cmake", text)


if __name__ == "__main__":
    main()
