"""The translation of BUILD files follows what they say, and refuses what it cannot follow."""

import shutil
from pathlib import Path

import pytest
from build_files import BuildFileError, Workspace
from write_cmake import Translator

ROOT = Path(__file__).parents[2]
LOAD = 'load("//tools/build:defs.bzl", "embed", "ferry_library", "ferry_test")\n'


def write(root: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def translate(root: Path, build: str, cpu: str = "x86_64") -> list[str]:
    """The words of the CMake for a libferry that consists of //a, as `build` defines it."""
    for name in ("tools/build", "tools/packaging", "third_party"):
        shutil.copytree(ROOT / name, root / name, dirs_exist_ok=True)
    shutil.copy(ROOT / "version.bzl", root)
    packaging = (
        'load(":package.bzl", "shared_library")\nshared_library(name="libferry", deps=["//a"])'
    )
    files = {
        "tools/packaging/BUILD.bazel": packaging,
        "interop/BUILD.bazel": LOAD + 'ferry_library(name="eigen")',
        "a/BUILD.bazel": LOAD + build,
    }
    sources = "a.cc a.h a_test.cc detail/b.cc detail/b.h detail/d.cc other/BUILD.bazel other/c.cc"
    write(root, files | {"a/" + name: "" for name in sources.split()})
    text = Translator(Workspace(root, cpu), root / "out").translate()
    return text.replace("[=[", " ").replace("]=]", " ").split()


def test_globs_leave_out_exclusions_and_other_packages(tmp_path: Path) -> None:
    build = (
        'ferry_library(name="a", srcs=glob(["**/*.cc"], ["*_test.cc"]), hdrs=glob(["**/*.h"]))\n'
        'ferry_test(name="test", srcs=["a_test.cc"], shard_count=2)'
    )
    words = translate(tmp_path, build)
    batches = [Path(word).read_text() for word in words if "/generated/" in word]
    assert batches == [
        '#line 1 "a/a.cc"\n',
        '#line 1 "a/detail/b.cc"\n#line 1 "a/detail/d.cc"\n',
    ]
    assert "a/a.h" in words and "a/detail/b.h" not in words
    assert "-fvisibility=hidden" in words and "-Wl,-soname,libferry.so.0" in words


def test_code_for_newer_cpus_is_linked_last(tmp_path: Path) -> None:
    build = """
FLAGS = select({"@platforms//cpu:x86_64": ["-mavx2"], "//conditions:default": []})
ferry_library(name="a", implementation_deps=[":fast", "plain"])
ferry_library(name="fast", srcs=["a.cc"], copts=FLAGS + ["-O3"], local_defines=["X=1"])
ferry_library(name="plain", srcs=["detail/b.cc"])
"""
    words = translate(tmp_path, build)
    assert words.index("a_plain") < words.index("a_fast") < words.index("-mavx2")
    assert "-DX=1" in words
    assert "-mavx2" not in translate(tmp_path, build, cpu="aarch64")


def test_texts_are_embedded(tmp_path: Path) -> None:
    write(tmp_path, {"a/k.cl": "kernel $x\n"})
    build = 'embed(name="k", src="k.cl")\nferry_library(name="a", textual_hdrs=["k.cl.inc"])'
    translate(tmp_path, build)
    text = (tmp_path / "out/generated/a/k.cl.inc").read_text()
    assert text == 'R"embedded(kernel $x\n)embedded"\n'


@pytest.mark.parametrize(
    ("build", "message"),
    [
        ('ferry_library(name="a", defines=["X"])', "defines"),
        ('ferry_library(name="a", copts=select({"//b:c": []}))', "//b:c"),
        ('ferry_library(name="a", srcs=["a.cc"], copts=["$(X)"])', "variable"),
        ('ferry_library(name="a", srcs=["gone.cc"])', "gone.cc"),
        ('ferry_library(name="a", srcs=["BUILD.bazel"])', "not C"),
        ('ferry_library(name="a", deps=[":gone"])', "//a:gone"),
        ('ferry_library(name="a", deps=["@unknown//:x"])', "@unknown"),
        ('ferry_library(name="a", deps=["@ferry_cuda//:headers"])', "cuda_toolkit"),
        ('filegroup(name="a")', "filegroup"),
        ('novel_rule(name="a")', "novel_rule"),
    ],
)
def test_what_is_not_understood_is_refused(tmp_path: Path, build: str, message: str) -> None:
    with pytest.raises(BuildFileError, match=message):
        translate(tmp_path, build)
