#!/usr/bin/env bash
# Checks bazelw's last resort, the official release, against a local mirror.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/bin" "$work/checkout/tools/build"
cp -L bazelw .bazelversion "$work/checkout"
cp -L tools/build/setup.sh "$work/checkout/tools/build"

# A PATH with no Bazel and no conda client.
for program in bash cat chmod curl cut dirname g++ grep mkdir mktemp mv rm sed sha256sum uname; do
  if path=$(command -v "$program"); then ln -s "$path" "$work/bin/$program"; fi
done
if [ ! -e "$work/bin/curl" ]; then
  # shellcheck disable=SC2016
  printf '#!/usr/bin/env bash\ncat "${7#file://}" >"$6"\n' >"$work/bin/curl"
  chmod +x "$work/bin/curl"
fi
grep -o 'have_header [^ ]*' bazelw | while read -r _ header; do
  install -D /dev/null "$work/deps/include/$header"
done

version=$(<.bazelversion)
file=bazel-$version-linux-$(uname -m | sed s/aarch64/arm64/)
mkdir -p "$work/mirror/$version"
# shellcheck disable=SC2016
printf '#!/usr/bin/env bash\necho "ran with [$1] [$2]"\n' >"$work/mirror/$version/$file"

bazelw() {
  env -i PATH="$work/bin" HOME="$work" FERRY_DEPS_PREFIX="$work/deps" \
    FERRY_BAZEL_MIRROR="file://$work/mirror" "$work/checkout/bazelw" "$@" 2>&1
}
expect() { [[ $1 == *"$2"* ]] || { echo "expected '$2' in: $1"; exit 1; }; }

echo "$(printf '%064d' 0)  $file" >"$work/checkout/tools/build/bazel.sha256"
expect "$(bazelw version || echo refused)" "does not match its checksum"$'\n'refused

(cd "$work/mirror/$version" && sha256sum "$file") >"$work/checkout/tools/build/bazel.sha256"
output=$(bazelw run 'two words')
expect "$output" "installing Bazel $version"
expect "$output" "ran with [run] [two words]"

rm -r "$work/mirror"
expect "$(bazelw test again)" "ran with [test] [again]"
