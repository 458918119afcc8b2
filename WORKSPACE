workspace(name = "ferry")

load("//third_party:offline_rules.bzl", "offline_rules")

offline_rules()

load("//third_party:deps.bzl", "ferry_dependencies")

ferry_dependencies()
