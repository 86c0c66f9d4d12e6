#!/bin/sh
# numba needs a cache that it can write: code compiled at build time fits only that kind of CPU.
# So each image seeds a folder of its own once, and another CPU adds to it.
set -eu
seed=/opt/margrave/compiled
NUMBA_CACHE_DIR=$NUMBA_CACHE_DIR/$(find "$seed" -name '*.nbi' -exec cat {} + | cksum | cut -d ' ' -f 1)
[ -d "$NUMBA_CACHE_DIR" ] || cp -R "$seed" "$NUMBA_CACHE_DIR"
exec "$@"
