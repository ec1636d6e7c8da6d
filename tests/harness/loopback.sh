#!/bin/sh
# Run a command in a new network namespace that has only loopback.
# It gets a hosts file of its own, because some suites need "localhost" to have an IPv6 address.
set -eu
[ "$(id -u)" = 0 ] || as_user="--map-current-user --keep-caps"
PATH="$PATH:/usr/sbin:/sbin"
exec unshare --net --mount ${as_user:-} \
    sh -c 'ip link set lo up && mount --bind "$0" /etc/hosts && exec "$@"' \
    "$(dirname "$0")/hosts" "$@"
