#!/usr/bin/env bash
# Unpacks the package into a prefix. Bazel supplies the first argument.
set -euo pipefail
tarball=$(realpath "$1")
usage='usage: ./bazelw run //tools:install -- PREFIX'
if [[ ${2:-} == -h || ${2:-} == --help ]]; then
  echo "$usage"
  exit
elif [ $# != 2 ] || [[ $2 == -* ]]; then
  echo "$usage" >&2
  exit 2
fi
cd "${BUILD_WORKING_DIRECTORY:-.}"
mkdir -p "$2"
tar -C "$2" --no-same-owner --no-overwrite-dir --keep-directory-symlink --touch -xzf "$tarball"
echo "Installed Ferry in $(realpath "$2")"
