#!/usr/bin/env bash
# Loads plug-ins, good and bad, and shows that the kit catches each broken one.
set -uo pipefail
# shellcheck source=tests/expect.sh
source tests/expect.sh
export FERRY_FILE_DIRS=$TEST_TMPDIR
good=$PWD/examples/libferry_file.so
broken=$PWD/tests/libbroken.so

expect 0 '^Gates +not offered' tests/conformance --plugin="$good" --device=file:0
expect 0 '^PitchedCopies +not offered' tests/conformance --plugin="$good" --gtest_filter='Pitched*'
expect 0 '^Copies +passed' tests/conformance --plugin=tests/libbroken.so
expect 0 '^Routes +passed' tests/conformance --plugin=tests/libcompat.so
expect 0 '^0 failures' tests/compat_user tests/libcompat.so "$TEST_TMPDIR"

while read -r fault test; do
  expect 1 "^${test%.*} +failed" env FERRY_FAULT="$fault" \
    tests/conformance --plugin="$broken" --gtest_filter="$test/*"
done <<'END'
ignores_source_offset Copies.HonourTheSourceOffset
ignores_target_offset Copies.HonourTheTargetOffset
copies_first_region Copies.MoveEveryRegionOfAList
writes_past_the_end Copies.StopAtTheEndOfARegion
rounds_plane_pitch PitchedCopies.TakePitchesThatAreNoMultipleOfEachOther
aliases_memory Memory.AllocationsDoNotOverlap
reorders Streams.RunWorkInOrder
does_not_synchronize Streams.SynchronizeWaitsForAllWork
completes_early Events.QueryIsTrueOnlyAfterTheWork
ignores_waits Events.WaitHoldsTheOtherStream
swallows_errors Failures.AreReportedAndStick
END

folder=$TEST_TMPDIR/plugins
mkdir "$folder"
cp "$good" "$folder"
echo text >"$folder/text.so"
libm=$(ldd tools/devices | grep -o '/[^ ]*/libm.so.6')
listed() { env FERRY_PLUGIN_PATH="$1" "${@:2}" "$OLDPWD/tools/devices"; }
cd "$folder" || exit
expect 0 '^  file:0 ' listed "$folder"
expect 0 '^  file:0 ' listed "$good:$good"
expect 0 'text.so.*could not be loaded' listed "$folder"
expect 0 'gone.so: there is no such file' listed "$folder/gone.so"
expect 0 'has no symbol ferry_plugin_abi' listed "$libm"
expect 0 "ABI version is 99, and this Ferry's is 1" listed "$broken" FERRY_FAULT=is_from_the_future
expect 0 "'sim' is already taken" listed "$broken" FERRY_FAULT=takes_a_name
expect 0 'only absolute paths' listed .
if listed ".::libferry_file.so" | grep -q file:0; then
  echo "FAILED: a plug-in was loaded from the working directory"
  status=1
fi
expect 1 'there is no such file' "$OLDPWD/tests/conformance" --plugin=gone.so
exit $status
