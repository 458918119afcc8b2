"""A hook for MkDocs, which generates the C++ and Python references and adds them to the site."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import ferry
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from python_reference import page_of

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT / "tools/packaging"))
from build_files import Workspace  # noqa: E402

OPENING_COMMENT = re.compile(r"\A(//.*\n)+")
DETAIL = re.compile(r"^namespace (\S*detail\S*) \{\n(.*\n\}|(?s:.*?)^\}  // namespace \1)$", re.M)
# Tensors, views and handles inherit public members from the `detail` classes in these.
WITH_BASES = ["framework/handle.h", "tensor/handle_base.h", "tensor/tensor_base.h", "tensor/view.h"]


def installed_headers() -> list[str]:
    workspace = Workspace(ROOT, "x86_64")
    libraries = workspace.target("//tools:package").labels("headers")
    return workspace.public_headers([*libraries, "//mpi:mpi"]) + ["python/tensor.h"]


def for_doxygen(header: str) -> str:
    """The header without what is private, and with its opening comment as its description."""
    text = (ROOT / header).read_text(encoding="utf-8")
    title = "@mainpage The C++ reference" if header == "ferry.h" else "@file"
    return OPENING_COMMENT.sub(
        lambda match: f"/// {title}\n" + re.sub("(?m)^//", "///", match[0]) + "\n",
        text if header in WITH_BASES else DETAIL.sub("", text),
    )


def write_cpp(output: Path) -> None:
    with tempfile.TemporaryDirectory() as include:
        for header in installed_headers():
            copy = Path(include, "ferry", header)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(for_doxygen(header), encoding="utf-8")
        settings = (ROOT / "tools/site/Doxyfile").read_text(encoding="utf-8")
        for name in ("INPUT", "STRIP_FROM_PATH", "STRIP_FROM_INC_PATH"):
            settings += f'{name} = "{include}"\n'
        settings += f'HTML_OUTPUT = "{output}"\n'
        subprocess.run(["doxygen", "-"], input=settings, text=True, check=True)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    with tempfile.TemporaryDirectory() as folder:
        write_cpp(Path(folder))
        for path in Path(folder).rglob("*.*"):
            name = f"cpp/{path.relative_to(folder)}"
            files.append(File.generated(config, name, content=path.read_bytes()))
    for module in (ferry, ferry.ops, ferry.sim):
        files.append(
            File.generated(config, f"python/{module.__name__}.md", content=page_of(module))
        )
    return files
