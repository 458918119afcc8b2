# shellcheck shell=bash
# For tests that run programs. End with `exit $status`.
status=0

# expect EXIT_STATUS PATTERN COMMAND...
expect() {
  local wanted=$1 pattern=$2 output got
  shift 2
  output=$("$@" 2>&1)
  got=$?
  if [ "$got" != "$wanted" ] || ! grep -Eq -- "$pattern" <<<"$output"; then
    printf 'FAILED: %s\nwanted status %s and /%s/, got %s and:\n%s\n' "$*" "$wanted" "$pattern" "$got" "$output"
    # shellcheck disable=SC2034 # The test reads it.
    status=1
  fi
}
