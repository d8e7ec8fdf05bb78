#!/bin/bash
# Usage: unshare --mount --net --pid --fork --mount-proc isolate.sh COMMAND...
# Prepares the namespaces for a Kubernetes node. They have no external route, the host's kernel
# settings are read-only, and the node's files are discarded with the namespaces.
set -euo pipefail
((BASHPID == 1)) || { echo "isolate.sh must be the first process of new namespaces" >&2; exit 1; }

for directory in /run /var/lib /var/log; do mount -t tmpfs -o mode=755 tmpfs $directory; done
mkdir -m 1777 /var/lib/tmp
export TMPDIR=/var/lib/tmp

# Only /proc/sys/net belongs to these namespaces.
mount --bind /proc/sys /proc/sys
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,ro /proc/sys

override_file() {
  local copy
  copy=$(mktemp)
  printf '%s\n' "$2" >"$copy"
  chmod 644 "$copy"
  mount --bind "$copy" "$1"
}
# The kubelet requires these values.
override_file /proc/sys/vm/overcommit_memory 1
override_file /proc/sys/kernel/panic 10
override_file /proc/sys/kernel/panic_on_oops 1
# An emulated x86-64 kubelet requires a clock speed in /proc/cpuinfo.
grep -q 'cpu MHz' /proc/cpuinfo || override_file /proc/cpuinfo "$(sed '/^processor/a cpu MHz : 2000.000' /proc/cpuinfo)"

mount --make-rshared /
ip link set lo up

# Destroying the namespaces kills containers, but would leak the cgroups that runc created.
delete_containers() {
  local runc=(runc --root /run/containerd/runc/k8s.io --log /dev/null)
  "${runc[@]}" list --quiet 2>/dev/null | xargs -r -n 1 "${runc[@]}" delete --force
}
trap 'delete_containers || true' EXIT
trap 'exit 130' INT TERM

# No exec: as PID 1, this shell reaps orphaned container processes.
"$@"
