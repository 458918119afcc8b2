"""Reads Bazel's BUILD files without Bazel.

BUILD and .bzl files are Python syntax, so they run here as they are, macros included. A call of a
rule only records its attributes. A name that has no stand-in is an error.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

# What `load` gives from repositories that Bazel generates. Their other names are taken for rules.
GENERATED: dict[str, dict[str, Any]] = {
    "@ferry_mpi//:mpi.bzl": {"INCLUDES": [], "LINKOPTS": [], "MPIRUN": ""},
}
BUILTIN_RULES = ("alias", "config_setting", "filegroup", "genrule", "test_suite")
CPUS = {"@platforms//cpu:x86_64": "x86_64", "@platforms//cpu:aarch64": "aarch64"}


class BuildFileError(Exception):
    """A BUILD file says something that this reader cannot follow."""


@dataclass(frozen=True)
class Target:
    """One call of a rule."""

    kind: str
    package: str
    name: str
    attributes: dict[str, Any]

    @property
    def label(self) -> str:
        return f"//{self.package}:{self.name}"

    def strings(self, attribute: str) -> list[str]:
        return list(self.attributes.get(attribute) or [])

    def labels(self, attribute: str) -> list[str]:
        return [absolute(label, self.package) for label in self.strings(attribute)]

    def require(self, kind: str, understood: Iterable[str]) -> None:
        """Fails unless this is a `kind` with no attributes other than `understood`."""
        if self.kind != kind:
            raise BuildFileError(f"{self.label} is a {self.kind}, where a {kind} is needed")
        if unknown := sorted(self.attributes.keys() - {*understood, "tags", "visibility"}):
            raise BuildFileError(f"{self.label} has attributes that are not understood: {unknown}")


@dataclass
class Rule:
    """Stands in for a rule. One that a .bzl file defines learns its kind when it is loaded."""

    record: Callable[[str, str, dict[str, Any]], None]
    kind: str = ""

    def __call__(self, name: str, **attributes: Any) -> None:
        self.record(self.kind, name, attributes)


class Ignored:
    """Stands in for what only describes a rule, such as `attr.label_list()`."""

    def __call__(self, *args: object, **kwargs: object) -> Ignored:
        return self

    def __getattr__(self, name: str) -> Ignored:
        return self


def absolute(label: str, package: str) -> str:
    """`label` in the form //PACKAGE:NAME, or as it is if it names another repository."""
    if label.startswith("@"):
        return label
    if not label.startswith("//"):
        return f"//{package}:{label.removeprefix(':')}"
    return label if ":" in label else f"{label}:{label.rpartition('/')[2]}"


def path_of(label: str) -> str:
    """The path, from the workspace's root, of the file with this absolute label."""
    return label.removeprefix("//").replace(":", "/").lstrip("/")


class Workspace:
    """The targets under `root` as they are for `cpu`. A package is read when it is first needed."""

    def __init__(self, root: Path, cpu: str) -> None:
        self.root = root
        self.files_read: set[Path] = set()
        self._cpu = cpu
        self._packages: dict[str, dict[str, Target]] = {}
        self._current = ""

    def targets_in(self, package: str) -> dict[str, Target]:
        if package not in self._packages:
            self._packages[package] = {}
            self._current = package
            self._run(f"//{package}:BUILD.bazel")
        return self._packages[package]

    def target(self, label: str) -> Target:
        package, _, name = label.removeprefix("//").partition(":")
        if name not in self.targets_in(package):
            raise BuildFileError(f"there is no target {label}")
        return self._packages[package][name]

    def reached(self, labels: list[str], *attributes: str) -> list[Target]:
        """The targets `labels`, and all in this workspace that their `attributes` lead to."""
        found: dict[str, Target] = {}
        waiting = list(labels)
        while waiting:
            label = waiting.pop(0)
            if label not in found and not label.startswith("@"):
                found[label] = target = self.target(label)
                waiting += [each for name in attributes for each in target.labels(name)]
        return list(found.values())

    def public_headers(self, libraries: list[str]) -> list[str]:
        """The paths of the headers that are installed for `libraries`."""
        public = [
            each
            for each in self.reached(libraries, "deps")
            if each.attributes.get("include_prefix")
        ]
        headers = {path_of(label) for library in public for label in library.labels("hdrs")}
        return sorted(header for header in headers if "/detail/" not in header)

    def repositories(self, file: str, macro: str) -> dict[str, Target]:
        """What the `macro` in `file` declares, by name."""
        self._current = "external"
        self._packages["external"] = {}
        self._run(file)[macro]()
        return self._packages["external"]

    def _run(self, label: str) -> dict[str, Any]:
        file = self.root / path_of(label)
        package = label.removeprefix("//").partition(":")[0]

        def load(module: str, *names: str, **renamed: str) -> None:
            wanted = {name: name for name in names} | renamed
            if module.startswith("@"):
                found = {name: Rule(self._record) for name in wanted.values()}
                found |= GENERATED.get(module, {})
            else:
                found = self._run(absolute(module, package))
            for local, name in wanted.items():
                scope[local] = value = found[name]
                if isinstance(value, Rule):
                    value.kind = name

        def define_rule(*args: object, **kwargs: object) -> Rule:
            return Rule(self._record)

        native: dict[str, Any] = {kind: Rule(self._record, kind) for kind in BUILTIN_RULES}
        native |= {"glob": self._glob, "package_name": lambda: self._current}
        scope = native | {
            "load": load,
            "native": SimpleNamespace(**native),
            "repository_rule": define_rule,
            "rule": define_rule,
            "select": self._select,
        }
        scope |= dict.fromkeys(("attr", "exports_files", "module_extension", "package"), Ignored())
        self.files_read.add(file)
        try:
            exec(compile(file.read_text(encoding="utf-8"), file, "exec"), scope)
        except Exception as error:
            raise BuildFileError(f"in {path_of(label)}: {error}") from error
        return scope

    def _record(self, kind: str, name: str, attributes: dict[str, Any]) -> None:
        self._packages[self._current][name] = Target(kind, self._current, name, attributes)

    def _select(self, choices: dict[str, Any]) -> Any:
        if unknown := sorted(choices.keys() - {*CPUS, "//conditions:default"}):
            raise BuildFileError(f"select() has conditions that are not understood: {unknown}")
        for condition, value in choices.items():
            if CPUS.get(condition) == self._cpu:
                return value
        return choices["//conditions:default"]

    def _glob(
        self, include: Iterable[str], exclude: Iterable[str] = (), allow_empty: bool = True
    ) -> list[str]:
        folder = self.root / self._current

        def matches(patterns: Iterable[str]) -> set[Path]:
            # In Bazel a last "**" matches files. In Python before 3.13 it matches only folders.
            spelled = (each + "/*" if each.endswith("**") else each for each in patterns)
            return {file.relative_to(folder) for each in spelled for file in folder.glob(each)}

        def is_own(file: Path) -> bool:
            in_subpackage = any((folder / up / "BUILD.bazel").exists() for up in file.parents[:-1])
            return (folder / file).is_file() and not in_subpackage

        return sorted(str(file) for file in matches(include) - matches(exclude) if is_own(file))
