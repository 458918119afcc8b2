"""What the installed package holds besides the module, and how it finds NVIDIA's wheels."""

import ctypes.util
import importlib.metadata
import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import ferry
import pytest
from ferry import _ferry
from ferry._installation import get_cmake_dir, get_include

ROOT = Path(__file__).parents[2]
PREFIX = Path(get_include()).parent
LIBRARY = PREFIX / "lib" / f"libferry.so.{_ferry.__version__.partition('.')[0]}"


def output_of(*command: str | Path) -> str:
    """Runs `command` with none of the variables through which Ferry finds libraries."""
    hints = ("CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH", "LD_LIBRARY_PATH", "VIRTUAL_ENV")
    environment = {name: value for name, value in os.environ.items() if name not in hints}
    return subprocess.check_output(command, env=environment, text=True)


def test_the_version_is_the_same_everywhere() -> None:
    assert importlib.metadata.version("ferry-tensor") == _ferry.__version__
    assert f'= "{_ferry.__version__}"' in (ROOT / "version.bzl").read_text()


def test_the_module_uses_the_library_beside_it() -> None:
    assert f"soname: [{LIBRARY.name}]" in output_of("readelf", "-d", LIBRARY)
    assert "path: [$ORIGIN/lib]" in output_of("readelf", "-d", _ferry.__file__)
    mapped = re.findall(r"/.*/libferry\.so.*", Path("/proc/self/maps").read_text())
    assert set(mapped) == {str(LIBRARY.resolve())}


def test_the_library_exports_all_of_ferry_and_nothing_else() -> None:
    symbols = output_of("nm", "-D", "--defined-only", "--format=just-symbols", LIBRARY).split()
    assert [symbol for symbol in symbols if "5ferry" not in symbol] == []
    for part in ("3ops", "6detail8portable", "8load_npy", "4cuda", "6opencl", "3sim"):
        assert any(symbol.startswith("_ZN5ferry" + part) for symbol in symbols), part


def test_the_headers_are_complete_and_all_public() -> None:
    include = Path(get_include())
    headers = {str(file.relative_to(include)) for file in include.rglob("*") if file.is_file()}
    assert {"ferry/ferry.h", "ferry/ops/ops.h", "ferry/interop/eigen.h"} <= headers
    for header in headers:
        assert "/detail/" not in header
        assert set(re.findall(r'#include "(.*)"', (include / header).read_text())) <= headers
    assert (Path(get_cmake_dir()) / "ferry-config.cmake").is_file()


def test_nvidias_wheels_are_found_anywhere_on_the_path(tmp_path: Path) -> None:
    if ctypes.util.find_library("cutensor"):
        pytest.skip("the loader has a cuTENSOR of its own, which comes first")
    # Any library will do for cuTENSOR, in which nothing is looked up until it is used.
    stand_in = tmp_path / "packages/cutensor/lib/libcutensor.so.2"
    stand_in.parent.mkdir(parents=True)
    maps = Path("/proc/self/maps").read_text()
    shutil.copy(re.findall(r"/.*/libgcc_s.*", maps)[0], stand_in)
    script = f"""
import subprocess, sys
before = subprocess.check_output("env")
sys.path[:0] = [{str(tmp_path / "packages")!r}]
sys.path += [None, "/not/utf-8/\\udcff", "/no/such/folder"]
import ferry
print(ferry._ferry._nvidia_libraries()["cuTENSOR"])
assert subprocess.check_output("env") == before
"""
    assert output_of(sys.executable, "-c", script).strip() == str(stand_in)


C_API_EXTENSION = """
#include "ferry/python/tensor.h"

static PyObject* first_rows(PyObject*, PyObject* tensor) try {
  const auto view = ferry::python::to_view(tensor);
  return view ? ferry::python::to_object(view->slice(0, 2)) : nullptr;
} catch (const ferry::Error& error) {
  ferry::python::set_error(error);
  return nullptr;
}

static PyObject* fail(PyObject*, PyObject* code) {
  ferry::python::set_error({static_cast<ferry::ErrorCode>(PyLong_AsLong(code)), "bad \\xff"});
  return nullptr;
}

static PyMethodDef methods[] = {{"first_rows", first_rows, METH_O}, {"fail", fail, METH_O}, {}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "plain", nullptr, -1, methods};
PyMODINIT_FUNC PyInit_plain() { return PyModule_Create(&module); }
"""


def test_an_extension_needs_only_a_compiler_and_the_stable_abi(tmp_path: Path) -> None:
    source, built = tmp_path / "plain.cc", tmp_path / "plain.so"
    source.write_text(C_API_EXTENSION)
    output_of(
        *shlex.split(os.environ.get("CXX", "c++")),
        *"-std=c++20 -Wall -Werror -shared -fPIC -DPy_LIMITED_API=0x030A0000".split(),
        *("-I", get_include(), "-I", sysconfig.get_path("include"), source, LIBRARY, "-o", built),
    )
    spec = importlib.util.spec_from_file_location("plain", built)
    assert spec
    plain = importlib.util.module_from_spec(spec)

    x = ferry.Tensor((3, 2), dtype="int32")
    references = sys.getrefcount(x)
    with plain.first_rows(x).write_only(ferry.host()) as access:
        access.numpy()[:] = 7
    assert sys.getrefcount(x) == references
    with x[:2].read(ferry.host()) as access:
        assert access.numpy().tolist() == [[7, 7], [7, 7]]
    with pytest.raises(ferry.UninitializedError):
        x.read(ferry.host())

    with pytest.raises(TypeError):
        plain.first_rows([1, 2])
    with pytest.raises(ferry.InvalidShapeError):
        plain.first_rows(x[:1])
    codes = re.findall(r"^  k(\w+),", (ROOT / "framework/error.h").read_text(), re.MULTILINE)
    for code, name in enumerate(codes):
        with pytest.raises(getattr(ferry, name + "Error"), match="bad \ufffd"):
            plain.fail(code)
