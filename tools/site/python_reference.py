"""Writes a module's reference as Markdown.

The usual generators take nanobind's functions for plain attributes, and so lose their signatures.
"""

import inspect
import re
from collections.abc import Iterator
from types import ModuleType
from typing import Any

QUALIFIER = re.compile(r"\b(ferry\._\w+|collections\.abc|typing)\.")
QUOTED_TYPE = re.compile(r"(: |-> )'(.*?)'")
# In nanobind's signatures, a backslash and a number stand for a default value.
DEFAULT = re.compile(r"\\(=?)(\d+)")


def overloads_of(name: str, thing: Any) -> Iterator[tuple[str, str]]:
    """The signature and the docstring of each."""
    if isinstance(thing, property):
        for signature, text in overloads_of(name, thing.fget):
            yield f"{name}: {signature.rpartition('-> ')[2]}", text
    elif hasattr(thing, "__nb_signature__"):
        for signature, text, defaults in thing.__nb_signature__:
            yield name + with_defaults(signature[signature.index("(") :], defaults), text or ""
    else:
        signature = name + str(inspect.signature(thing)) if inspect.isfunction(thing) else name
        yield QUOTED_TYPE.sub(r"\1\2", signature), thing.__doc__ or ""


def with_defaults(signature: str, defaults: tuple[Any, ...]) -> str:
    return DEFAULT.sub(lambda m: (str if m[1] else repr)(defaults[int(m[2])]), signature)


def public_names(owner: Any) -> list[str]:
    return sorted(name for name in vars(owner) if not name.startswith("_"))


def entry(name: str, thing: Any) -> Iterator[str]:
    for signature, text in overloads_of(name, thing):
        yield f"```python\n{QUALIFIER.sub('', signature)}\n```"
        yield inspect.cleandoc(text)


def class_entry(name: str, thing: type) -> Iterator[str]:
    yield f"## {name}"
    if issubclass(thing, Exception):
        yield "Derives from " + ", ".join(f"`{base.__name__}`" for base in thing.__bases__) + "."
    yield inspect.cleandoc(thing.__doc__ or "")
    if hasattr(constructor := vars(thing).get("__init__"), "__nb_signature__"):
        yield from entry(name, constructor)
    for member in public_names(thing):
        yield f"### {name}.{member}"
        yield from entry(member, getattr(thing, member))


def page_of(module: ModuleType) -> str:
    members = {name: getattr(module, name) for name in public_names(module)}
    parts = [f"# {module.__name__}", inspect.cleandoc(module.__doc__ or "")]
    constants = [k for k, v in members.items() if not callable(v) and not inspect.ismodule(v)]
    if constants:
        parts += ["## Constants", ", ".join(f"`{name}`" for name in constants)]
    parts.append("## Functions")
    for name, thing in members.items():
        if callable(thing) and not inspect.isclass(thing):
            parts += [f"### {name}", *entry(name, thing)]
    for name, thing in members.items():
        if inspect.isclass(thing):
            parts += class_entry(name, thing)
    return "\n\n".join(parts) + "\n"
