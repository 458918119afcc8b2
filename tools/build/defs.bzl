"""The C++ rules with Ferry's flags and include paths."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")

COPTS = ["-std=c++20", "-Wall", "-Wextra", "-Wno-missing-field-initializers", "-fvisibility=hidden"]

def ferry_library(name, copts = [], **kwargs):
    """A library whose headers are included as "ferry/PACKAGE/FILE"."""
    cc_library(
        name = name,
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
