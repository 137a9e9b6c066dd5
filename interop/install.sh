#!/usr/bin/env bash
# Installs what this module's tests need and is missing: programs from Debian's packages,
# and Python's and Node.js's Kafka clients in the user's cache directory. Run it as: bash interop/install.sh
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

# The tests look where Go's os.UserCacheDir says.
cache=${XDG_CACHE_HOME:-$HOME/.cache}
[[ $OSTYPE != darwin* ]] || cache=$HOME/Library/Caches
readonly venv=$cache/streambed/interop-python requirements=clients/testdata/requirements.txt
readonly modules=$cache/streambed/interop-node lock=clients/testdata/package-lock.json

has() { [[ -n $(type -P "$@") ]]; }

# The tests compile Java, so a runtime alone is not enough.
has_jdk() { has java && [[ $(javac -version 2>&1) =~ javac\ ([0-9]+) ]] && ((BASH_REMATCH[1] >= 17)); }

has_venv() { cmp -s "$requirements" "$venv/requirements.txt" && "$venv/bin/python" -c 'import aiokafka, confluent_kafka, kafka' 2>/dev/null; }

has_modules() { cmp -s "$lock" "$modules/package-lock.json" && [[ -d $modules/node_modules/kafkajs ]]; }

as_root() {
	if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

packages=()
[[ -n ${STREAMBED_CHROMIUM:-} ]] || has chromium chromium-browser google-chrome || packages+=(chromium)
has kcat || packages+=(kcat)
has_jdk || packages+=(default-jdk-headless)
has mvn || packages+=(maven)
has node || packages+=(nodejs)
has_modules || has npm || packages+=(npm)
has_venv || python3 -c 'import ensurepip' 2>/dev/null || packages+=(python3-venv)

if ((${#packages[@]})); then
	if ! has apt-get; then
		echo "There is no apt-get here. Install these and put them on PATH: ${packages[*]}" >&2
		exit 1
	fi
	as_root apt-get update -qq
	as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${packages[@]}"
fi

if ! has_jdk; then
	echo "The java and javac on PATH must be of version 17 or later." >&2
	exit 1
fi

if ! has_venv; then
	python3 -m venv --clear "$venv"
	"$venv/bin/python" -m pip install --quiet --disable-pip-version-check --only-binary :all: --requirement "$requirements"
	cp "$requirements" "$venv/requirements.txt" # last, so that it marks a finished installation
fi

if ! has_modules; then
	mkdir -p "$modules"
	cp clients/testdata/package.json "$lock" "$modules"
	(cd "$modules" && npm ci --silent --ignore-scripts --no-audit --no-fund)
fi
