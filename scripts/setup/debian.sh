#!/bin/bash
# Usage: debian.sh PACKAGE...
# Installs packages without starting their system services: tests start servers of their own.
set -euo pipefail

policy=/usr/sbin/policy-rc.d
if [[ ! -e $policy ]]; then
  trap 'rm -f $policy' EXIT
  printf '#!/bin/sh\nexit 101\n' >$policy
  chmod +x $policy
fi
export DEBIAN_FRONTEND=noninteractive
apt-get update -qq
apt-get install -y -q --no-install-recommends -o DPkg::Lock::Timeout=300 "$@"
