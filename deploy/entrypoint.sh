#!/bin/sh
set -eu

# The image has two builds of polars. It takes the one that needs no AVX2 unless told otherwise.
if ! grep -qsw sse2 /proc/cpuinfo || grep -qsw avx2 /proc/cpuinfo; then
    export POLARS_PREFER_PKG=32
fi

# Dask's processes have no volume and need no key.
if [ "${1:-}" = dask ]; then
    exec "$@"
fi

refuse() {
    echo "User $(id -u) cannot use $STUMPERY_DATA_DIR; chown -R the volume to that user." >&2
    exit 1
}

# A container's callers never come from loopback, so it needs a key. Where none is set, this
# makes one at first start and keeps it in the volume. The key itself is never logged.
if [ -z "${STUMPERY_API_KEYS:-}" ]; then
    key_file="$STUMPERY_DATA_DIR/api-key"
    if [ ! -s "$key_file" ]; then
        draft=$(mktemp "$key_file.XXXXXX") || refuse
        python -c 'import secrets; print(secrets.token_hex(24))' >"$draft"
        mv "$draft" "$key_file"
    fi
    STUMPERY_API_KEYS=$(cat "$key_file") || refuse
    export STUMPERY_API_KEYS
    echo "Calls need an API key. Read it with: docker compose exec stumpery cat $key_file" >&2
fi

exec "$@"
