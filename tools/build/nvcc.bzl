"""Building .cu files with nvcc. Without the toolkit, these targets are skipped."""

load("@ferry_cuda//:toolkit.bzl", "NVCC")
load("@rules_cc//cc:defs.bzl", "CcInfo", "cc_binary", "cc_common", "cc_library")

# Machine code for the H100, and PTX for every other card.
_CODE = ["-gencode=arch=compute_90,code=sm_90", "-gencode=arch=compute_75,code=compute_75"]

def _object_impl(ctx):
    headers = cc_common.merge_cc_infos(cc_infos = [dep[CcInfo] for dep in ctx.attr.deps]).compilation_context
    output = ctx.actions.declare_file(ctx.label.name + ".o")
    flags = ctx.actions.args()
    flags.add_all(["-std=c++20", "-O2", "-Xcompiler=-fPIC", "-c", ctx.file.src, "-o", output] + _CODE)
    flags.add_all(depset(transitive = [headers.includes, headers.quote_includes]), before_each = "-I")
    flags.add_all(headers.system_includes, before_each = "-isystem")
    ctx.actions.run(
        arguments = [flags],
        executable = NVCC,
        inputs = depset([ctx.file.src], transitive = [headers.headers]),
        mnemonic = "Nvcc",
        outputs = [output],
        use_default_shell_env = True,
    )
    return [DefaultInfo(files = depset([output]))]

_object = rule(
    implementation = _object_impl,
    attrs = {"deps": attr.label_list(), "src": attr.label(allow_single_file = [".cu"])},
)

def cuda_binary(name, src, deps, **kwargs):
    """A program of one .cu file, linked with the CUDA runtime."""
    needs = [] if NVCC else [Label("//tools/build:incompatible")]
    _object(name = name + "_object", src = src, deps = deps, target_compatible_with = needs)
    cc_binary(name = name, srcs = [name + "_object"], deps = deps + ["@ferry_cuda//:runtime"], **kwargs)

def embed_fatbin(name, src):
    """A library with NAME.inc, which lists the fatbin's bytes, or is empty without nvcc."""
    compile = "{} -fatbin {} $< -o $@.fatbin".format(NVCC, " ".join(_CODE))
    native.genrule(
        name = name + "_bytes",
        srcs = [src],
        outs = [name + ".inc"],
        cmd = compile + " && od -An -v -td1 $@.fatbin | sed -E 's/[0-9]+/&,/g' > $@" if NVCC else "touch $@",
    )
    cc_library(name = name, textual_hdrs = [name + ".inc"])
