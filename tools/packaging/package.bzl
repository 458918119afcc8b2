"""The installed tree, as a tarball."""

load("@rules_cc//cc:defs.bzl", "CcInfo", "cc_shared_library")
load("//:version.bzl", "VERSION")

MAJOR = VERSION.split(".")[0]

def shared_library(name, linkopts = [], **kwargs):
    """NAME.so.MAJOR, which exports only Ferry's API."""
    file = "{}.so.{}".format(name, MAJOR)
    cc_shared_library(
        name = name,
        additional_linker_inputs = ["//tools/packaging:exports.lds"],
        shared_lib_name = file,
        user_link_flags = [
            "-Wl,--version-script=$(location //tools/packaging:exports.lds)",
            "-Wl,-soname," + file,
            "-Wl,-rpath,$ORIGIN",
            # Its threads and its registry last as long as the process.
            "-Wl,-z,nodelete",
        ] + linkopts,
        **kwargs
    )

def _package_impl(ctx):
    steps = ["set -e", "tree=$(mktemp -d)", "trap 'rm -rf \"$tree\"' EXIT"]
    inputs = ctx.files.libraries + ctx.files.programs + ctx.files.templates
    copy = "install -D -m {} {} \"$tree/{}\"".format
    for header in depset(transitive = [dep[CcInfo].compilation_context.headers for dep in ctx.attr.headers]).to_list():
        _, found, name = header.path.partition("/_virtual_includes/")
        if found and "/detail/" not in name:
            inputs.append(header)
            steps.append(copy(644, header.path, "include/" + name.partition("/")[2]))
    for library in ctx.files.libraries:
        stem = library.basename.removesuffix("." + MAJOR)
        steps.append(copy("755 -s", library.path, "lib/{}.{}".format(stem, VERSION)))
        steps.append("ln -s {}.{} \"$tree/lib/{}\"".format(stem, VERSION, library.basename))
        steps.append("ln -s {} \"$tree/lib/{}\"".format(library.basename, stem))
    steps += [copy("755 -s", program.path, "bin/" + program.basename) for program in ctx.files.programs]
    values = dict(ctx.attr.substitutions, MAJOR = MAJOR, VERSION = VERSION)
    script = "; ".join(["s|@{}@|{}|".format(name, value) for name, value in values.items()])
    for template in ctx.files.templates:
        folder = {"cmake": "lib/cmake/ferry/", "pc": "lib/pkgconfig/"}.get(template.extension, "share/doc/ferry/")
        steps.append(copy(644, template.path, folder + template.basename))
        steps.append("sed -i '{}' \"$tree/{}\"".format(script, folder + template.basename))

    tarball = ctx.actions.declare_file("ferry-{}.tar.gz".format(VERSION))
    steps.append("tar -C \"$tree\" --sort=name --owner=0 --group=0 --mtime=2026-01-01 -czf {} bin include lib share".format(tarball.path))
    ctx.actions.run_shell(command = "\n".join(steps), inputs = inputs, outputs = [tarball], use_default_shell_env = True)
    return [DefaultInfo(files = depset([tarball]), runfiles = ctx.runfiles([tarball]))]

ferry_package = rule(
    implementation = _package_impl,
    attrs = {
        "headers": attr.label_list(doc = "Libraries whose public headers to install."),
        "libraries": attr.label_list(),
        "programs": attr.label_list(),
        "substitutions": attr.string_dict(doc = "What replaces each @NAME@ in the templates."),
        "templates": attr.label_list(allow_files = True),
    },
)
