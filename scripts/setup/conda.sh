#!/bin/bash
# Usage: conda.sh SPEC PREFIX MARKER
set -euo pipefail
spec=$1 prefix=$2 marker=$3

# Another process may have finished while this one waited for the lock.
[[ -e $marker ]] && exit
rm -rf "$prefix"
micromamba create --yes --quiet --platform linux-64 --prefix "$prefix" \
  --override-channels --channel conda-forge "$spec"
touch "$marker"
