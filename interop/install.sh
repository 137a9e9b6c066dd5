#!/usr/bin/env bash
# Installs, from Debian's packages, the programs that this module's tests need and
# that are missing. Run it as: bash interop/install.sh
set -euo pipefail

packages=()
if [[ -z ${STREAMBED_CHROMIUM:-} && -z $(type -P chromium chromium-browser google-chrome) ]]; then
	packages+=(chromium)
fi
((${#packages[@]})) || exit 0

if ! command -v apt-get >/dev/null; then
	echo "There is no apt-get here. Install these and put them on PATH: ${packages[*]}" >&2
	exit 1
fi

as_root() {
	if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

as_root apt-get update -qq
as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${packages[@]}"
