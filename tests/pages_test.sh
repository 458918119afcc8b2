#!/usr/bin/env bash
# Checks that a page of the manual is true to its programs. Each of its C++ blocks must stand in one
# of the sources, and each of its text blocks in the programs' output.
# usage: pages_test.sh PAGE FILE...    A FILE is a source or a program. A *_mpi program gets two ranks.
set -euo pipefail
# shellcheck source=mpi/tests/launch.sh
source mpi/tests/launch.sh
page=$1
declare -A expected=([cpp]='' [text]='')
for file in "${@:2}"; do
  case $file in
    *.cc | *.txt) expected[cpp]+=$(<"$file") ;;
    *_mpi) expected[text]+=$(on 2 "$file") ;;
    *) expected[text]+=$("$file") ;;
  esac
done

status=0 checked=0 language='' block=''
while IFS= read -r line; do
  if [[ $line != '```'* ]]; then
    block+=$line$'\n'
    continue
  fi
  if [[ $language == cpp || $language == text ]]; then
    ((++checked))
    if [[ ${expected[$language]} != *"${block%$'\n'}"* ]]; then
      printf '%s has this %s block, which its programs do not:\n%s' "$page" "$language" "$block"
      status=1
    fi
  fi
  language=${line#'```'} block=''
done <"$page"
((checked > 0)) && exit $status
