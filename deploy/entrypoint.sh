#!/bin/sh
# Numba uses a cache only if it can write to it, and the root file system may be read-only.
set -eu
mkdir -p "$NUMBA_CACHE_DIR"
cp -R --no-preserve=mode "$(dirname "$0")/../kernels/." "$NUMBA_CACHE_DIR"
exec streamkm "$@"
