"""Chooses the C++ sources that can be compiled as one (a unity build).

Most of a small source's time goes to headers and templates that its neighbours compile too. But a
source in a batch sees declarations that it would not see alone, such as another's file-local
helpers. That could fail to compile, or worse, choose another overload. So a source joins a batch
only if no member mentions a name that would be new to it. Sources need no special style for this.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

TOKEN = re.compile(
    r"""(?P<skipped> //[^\n]* | /\*.*?\*/ | R"(?P<mark>\w*)\(.*?\)(?P=mark)" | \[\[[\w:, ]*\]\]
                   | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' | \d[\w.']* )
      | ^[ ]*\#(?:\\\n|[^\n])* | \w+ | :: | -> | \S""",
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)
INCLUDE = re.compile(r'# *include "ferry/(.+?)"')
MACRO = re.compile(r"# *(define|undef) (\w+)")
# These can stand where a declared name does.
KEYWORDS = frozenset(
    "__attribute__ alignas auto bool char const decltype default delete double enum final float "
    "int long mutable noexcept operator override requires sizeof static_assert struct void".split()
)


@dataclass(frozen=True)
class Names:
    """What one file declares at namespace scope, and what it mentions anywhere."""

    includes: set[str]
    declared: set[str]
    # Those of `declared` that come from a using-declaration.
    imported: set[str]
    mentioned: set[str]
    # It has a using-directive or the like, whose effect on later code no list of names describes.
    leaks: bool


def at_namespace_scope(tokens: list[str]) -> Iterator[tuple[list[str], bool]]:
    """Each declaration without what is in its brackets, and whether its namespace is unnamed."""
    unnamed: list[bool] = []
    head: list[str] = []
    depth = 0
    for token in tokens:
        if depth:
            # The enumerators of a plain enum belong to the namespace.
            if head[0] == "enum" and "class" not in head and token.isidentifier():
                yield [token, ";"], any(unnamed)
            depth += (token in "({[") - (token in ")}]")
        elif token == "{" and ("namespace" in head or head == ["extern"]):
            unnamed.append(head == ["namespace"])
            head = []
        elif token == "}":
            del unnamed[-1:]
        else:
            head.append(token)
            depth += token in "({["
        if not depth and head and token in ";}":
            yield head, any(unnamed)
            head = []


def declared_by(head: list[str]) -> Iterator[str]:
    """The names that a declaration may introduce. One too many costs only a smaller batch.

    A function's is given as "name()", so that it matches calls and not every variable so named.
    """
    if head[:3] == ["using", "std", "::"] and head[3].endswith("_t"):
        return  # The global namespace has the same int64_t.
    angles, in_value = 0, False
    for before, token, after in zip(["", *head], head, head[1:], strict=False):
        if token in "<>" and not in_value and before != "operator":
            angles = max(0, angles + (1 if token == "<" else -1))
        elif angles:
            continue
        elif token in "=,":
            in_value = token == "="
        elif token == ":":  # Bases or member initialisers follow.
            return
        elif token.isidentifier() and token not in KEYWORDS and not in_value:
            ends_name = after in "({[=;:," or after == "final"
            if ends_name and (before != "::" or head[0] == "using"):
                yield token + "()" if after == "(" else token


def scan(text: str, is_source: bool) -> Names:
    everything = [match[0].strip() for match in TOKEN.finditer(text) if not match["skipped"]]
    directives = [token for token in everything if token.startswith("#")]
    tokens = [token for token in everything if not token.startswith("#")]
    mentioned = {word for line in directives if MACRO.match(line) for word in re.split(r"\W", line)}
    for earlier, before, token, after in zip(
        ["", "", *tokens], ["", *tokens], tokens, tokens[1:], strict=False
    ):
        if token.isidentifier() and before not in (".", "->") and earlier + before != "std::":
            mentioned.add(token)
            if after in "(<":
                mentioned.add(token + "()")

    macros: set[str] = set()
    for match in filter(None, map(MACRO.match, directives)):
        (macros.add if match[1] == "define" else macros.discard)(match[2])
    declared, leaks = set(macros), bool(macros)
    imported: set[str] = set()
    for head, unnamed in at_namespace_scope(tokens):
        leaks |= head[:2] in (["using", "namespace"], ["using", "enum"])
        leaks |= unnamed and "operator" in head
        leaks |= head[0].isupper() and head[1:2] == ["("]  # A macro may declare anything.
        # A source's other functions are definitions of what a header has declared.
        is_local = {"static", "using", "namespace", "constexpr", "class", "struct"} & {*head}
        if unnamed or is_local or not is_source:
            declared.update(declared_by(head))
        if head[0] == "using" and "=" not in head:
            imported.update(declared_by(head))
    mentioned.update([name + "()" for name in declared if is_source])
    includes = {match[1] for match in map(INCLUDE.match, directives) if match}
    return Names(includes, declared, imported, mentioned, leaks)


class Batcher:
    """Groups sources, given as paths from `root`, which is what "ferry/" means in an #include."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.names = cache(self._names)
        self._seen_by = cache(self._closure)
        self._known_to = cache(self._from_headers)

    def batches(self, sources: Iterable[str], size: int) -> list[list[str]]:
        found: list[list[str]] = []
        for source in sources:
            for batch in found:
                if len(batch) < size and all(self._agree(source, other) for other in batch):
                    batch.append(source)
                    break
            else:
                found.append([source])
        return found

    def _agree(self, first: str, second: str) -> bool:
        return not self._disturbs(first, second) and not self._disturbs(second, first)

    def _disturbs(self, source: str, other: str) -> bool:
        """Whether `source` or its headers declare something new to `other` that it mentions."""
        own = self.names(source)
        headers = self._seen_by(source) - self._seen_by(other) - {source}
        shared = own.imported.union(*(self.names(header).declared for header in headers))
        # A name that `other` has from its own headers is taken for the same thing, declared again.
        new = (shared - self._known_to(other)) | (own.declared - own.imported)
        return own.leaks or not new.isdisjoint(self.names(other).mentioned)

    def _from_headers(self, source: str) -> set[str]:
        headers = self._seen_by(source) - {source}
        return {name for header in headers for name in self.names(header).declared}

    def _names(self, file: str) -> Names:
        path = self._root / file
        # A generated file is not there, and holds only a string.
        text = path.read_text(encoding="utf-8") if path.exists() else ""
        return scan(text, is_source=file.endswith(".cc"))

    def _closure(self, source: str) -> frozenset[str]:
        seen, waiting = {source}, [source]
        while waiting:
            new = self.names(waiting.pop()).includes - seen
            seen |= new
            waiting += new
        return frozenset(seen)
