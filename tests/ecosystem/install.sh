#!/bin/sh
# Install what these tests need: two servers from Debian, and a virtual environment.
# Usage: install.sh PYTHON VENV
set -eu
python=${1:?the interpreter that aioev was built for}
venv=${2:?the folder for the virtual environment}

if ! ls /usr/lib/postgresql/*/bin/initdb /usr/bin/redis-server >/dev/null 2>&1; then
    [ "$(id -u)" = 0 ] || sudo=sudo
    ${sudo:-} apt-get update -qq
    ${sudo:-} env DEBIAN_FRONTEND=noninteractive apt-get install -qq postgresql redis-server
fi
"$python" -m venv "$venv"
"$venv/bin/python" -m pip install -q -r "$(dirname "$0")/requirements.txt"
