"""The C++ rules with Ferry's flags and include paths."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")

COPTS = ["-std=c++20", "-Wall", "-Wextra", "-Wno-missing-field-initializers", "-fvisibility=hidden"]

def _batches(name, srcs):
    """Joins the sources of each folder into one file, and returns what to compile."""
    folders = {}
    for src in srcs:
        folders.setdefault(src.rpartition("/")[0], []).append(src)
    batches = []
    for folder, files in folders.items():
        batch = "_".join([name, "batch"] + folder.split("/")).rstrip("_")
        native.genrule(
            name = batch,
            srcs = files,
            outs = [batch + ".cc"],
            # With #line, errors and debuggers name the original file.
            cmd = 'for file in $(SRCS); do echo "#line 1 \\"$$file\\""; cat "$$file"; done > $@',
        )
        batches.append(":" + batch)
    return batches

def ferry_library(name, srcs = [], copts = [], batched = True, **kwargs):
    """A library whose headers are included as "ferry/PACKAGE/FILE".

    Args:
      name: as for cc_library.
      srcs: .cc files only.
      copts: added to Ferry's own.
      batched: whether the sources of each folder are compiled as one (a unity build). Most of a
        small source's time goes to headers that its neighbours include too, so this is several
        times faster. A file-local name must then be unique in its folder.
      **kwargs: as for cc_library.
    """
    cc_library(
        name = name,
        srcs = _batches(name, srcs) if batched and len(srcs) > 1 else srcs,
        alwayslink = True,  # Backends register themselves, and libferry.so needs every object.
        copts = COPTS + copts,
        include_prefix = ("ferry/" + native.package_name()).rstrip("/"),
        # A cc_test would otherwise make a shared library of each package, and the packages use
        # each other's hidden symbols.
        linkstatic = True,
        strip_include_prefix = ".",
        **kwargs
    )

def ferry_binary(name, copts = [], **kwargs):
    cc_binary(name = name, copts = COPTS + copts, **kwargs)

# Tests spend their time compiling, not running.
TEST_COPTS = ["-O0", "-U_FORTIFY_SOURCE"]

def ferry_test(name, deps = [], copts = [], size = "small", main = "//tests/support:main", **kwargs):
    """A GoogleTest program."""
    cc_test(
        name = name,
        size = size,
        copts = COPTS + TEST_COPTS + copts,
        deps = deps + [main],
        **kwargs
    )

def embed(name, src):
    """Makes SRC.inc, which holds the text of `src` as a C++ string literal."""
    native.genrule(
        name = name,
        srcs = [src],
        outs = [src + ".inc"],
        cmd = "(printf 'R\"embedded('; cat $<; echo ')embedded\"') > $@",
    )

def snippets(name, srcs):
    """Makes SRC.inc for each page, with its C++ blocks less their includes and launch brackets."""
    for src in srcs:
        native.genrule(
            name = name + "_" + src.replace("/", "_"),
            srcs = [src],
            outs = [src + ".inc"],
            cmd = "sed -n '/^```cpp/,/^```$$/{/^```/d; /^#include/d; s/<<<.*>>>//; p}' $< > $@",
        )
    cc_library(name = name, textual_hdrs = [src + ".inc" for src in srcs], visibility = ["//:__subpackages__"])
