"""The reference is generated from the package, so every public name must describe itself."""

import inspect
import re

import ferry
import pytest

MODULES = [ferry, ferry.ops, ferry.sim]
CONSTANTS = {"e", "inf", "nan", "newaxis", "pi"}


def members_of(owner):
    return {name: thing for name, thing in vars(owner).items() if not name.startswith("_")}


def documented_things():
    things = {module.__name__: module for module in MODULES}
    for module in MODULES:
        things |= {
            f"{module.__name__}.{k}": v for k, v in members_of(module).items() if callable(v)
        }
    for name, thing in list(things.items()):
        if isinstance(thing, type):
            things |= {f"{name}.{k}": getattr(thing, k) for k in members_of(thing)}
            if "__init__" in vars(thing) and hasattr(thing.__init__, "__nb_signature__"):
                things[f"{name}.__init__"] = thing.__init__
    return things


def overloads_of(thing):
    """The signature and the docstring of each. nanobind's `__doc__` has both, so is never empty."""
    if isinstance(thing, property) and hasattr(thing.fget, "__nb_signature__"):
        thing = thing.fget
    if hasattr(thing, "__nb_signature__"):
        return [(signature, text) for signature, text, _ in thing.__nb_signature__]
    return [(str(inspect.signature(thing)) if inspect.isfunction(thing) else "", thing.__doc__)]


def test_every_public_name_has_a_docstring():
    things = documented_things()
    assert {"ferry.Graph.capture", "ferry.Tensor.shape", "ferry.ops.pad"} <= set(things)
    assert [k for k, v in things.items() if not all(text for _, text in overloads_of(v))] == []


def test_every_parameter_has_a_name():
    unnamed = re.compile(r"\b(arg\d*|args|kwargs)\b|\*\*")
    signatures = [s for thing in documented_things().values() for s, _ in overloads_of(thing)]
    assert [signature for signature in signatures if unnamed.search(signature)] == []


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_no_helper_is_public(module):
    def is_meant(name, thing):
        if callable(thing):
            return thing.__module__.startswith("ferry.")
        return name in CONSTANTS or isinstance(thing, ferry.DType) or thing in MODULES

    assert [name for name, thing in members_of(module).items() if not is_meant(name, thing)] == []
