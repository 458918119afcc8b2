#!/usr/bin/env bash
# Builds the manual into site/, after installing the tools for that. Any warning is an error.
# usage: tools/site/build.sh [WHEEL]
#
# The Python reference comes from the installed module. Without a WHEEL, this builds the module first.
set -euo pipefail
package=$(realpath "${1:-$(dirname "${BASH_SOURCE[0]}")/../..}")
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
# shellcheck source=tools/build/setup.sh
source tools/build/setup.sh

have doxygen || apt_install doxygen
python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv python3-dev
venv=$FERRY_CACHE/site-venv
[ -x "$venv/bin/pip" ] || python3 -m venv "$venv"
"$venv/bin/pip" install -q -r tools/site/requirements.txt
"$venv/bin/pip" install -q --force-reinstall --no-deps "$package"
"$venv/bin/mkdocs" build
say "the manual is at $PWD/site/index.html"
