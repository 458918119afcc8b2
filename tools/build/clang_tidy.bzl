"""Runs clang-tidy as a build action, so that Bazel's cache skips files that have not changed."""

load("@rules_cc//cc:defs.bzl", "CcInfo")

_BatchInfo = provider("The sources that a genrule joins into one.", fields = ["sources"])

def _sources(ctx):
    """A batch's sources are checked one by one, which also shows that each compiles alone."""
    batches = [src for src in getattr(ctx.rule.attr, "srcs", []) if _BatchInfo in src]
    return getattr(ctx.rule.files, "srcs", []) + [file for batch in batches for file in batch[_BatchInfo].sources]

def _clang_tidy_impl(target, ctx):
    if ctx.rule.kind == "genrule":
        return [_BatchInfo(sources = ctx.rule.files.srcs)]
    if CcInfo not in target or target.label.workspace_name:
        return []
    compilation = target[CcInfo].compilation_context
    reports = []
    for source in _sources(ctx):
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
    attr_aspects = ["srcs"],
    attrs = {"_config": attr.label(allow_single_file = True, default = "//:.clang-tidy")},
)
