"""Runs clang-tidy as a build action, so that Bazel's cache skips files that have not changed."""

load("@rules_cc//cc:defs.bzl", "CcInfo")

def _clang_tidy_impl(target, ctx):
    if CcInfo not in target or target.label.workspace_name:
        return []
    compilation = target[CcInfo].compilation_context
    reports = []
    for source in getattr(ctx.rule.files, "srcs", []):
        if source.extension != "cc" or not source.is_source:
            continue
        report = ctx.actions.declare_file("{}.tidy/{}.txt".format(target.label.name, source.short_path))
        flags = ctx.actions.args()
        flags.add_all([report, source, "--config-file=" + ctx.file._config.path, "--", "-std=c++20"])
        flags.add_all(compilation.defines, format_each = "-D%s")
        flags.add_all(compilation.local_defines, format_each = "-D%s")
        flags.add_all(compilation.includes, before_each = "-I")
        flags.add_all(compilation.quote_includes, before_each = "-iquote")
        flags.add_all(compilation.system_includes, before_each = "-isystem")
        ctx.actions.run_shell(
            arguments = [flags],
            command = 'out=$1; shift; clang-tidy-22 --quiet "$@" >"$out" 2>&1 || { cat "$out"; exit 1; }',
            inputs = depset([source, ctx.file._config], transitive = [compilation.headers]),
            mnemonic = "ClangTidy",
            outputs = [report],
            progress_message = "Running clang-tidy on " + source.short_path,
            use_default_shell_env = True,
        )
        reports.append(report)
    return [OutputGroupInfo(clang_tidy = depset(reports))]

clang_tidy = aspect(
    implementation = _clang_tidy_impl,
    attrs = {"_config": attr.label(allow_single_file = True, default = "//:.clang-tidy")},
)
