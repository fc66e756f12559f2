#!/bin/sh
# A container's callers never come from loopback, so it needs a key. Where none is set, this
# makes one at first start and keeps it in the volume. The key itself is never logged.
set -eu

if [ -z "${STUMPERY_API_KEYS:-}" ]; then
    key_file="$STUMPERY_DATA_DIR/api-key"
    if [ ! -s "$key_file" ]; then
        draft=$(mktemp "$key_file.XXXXXX")
        python -c 'import secrets; print(secrets.token_hex(24))' >"$draft"
        mv "$draft" "$key_file"
    fi
    STUMPERY_API_KEYS=$(cat "$key_file")
    export STUMPERY_API_KEYS
    echo "Calls need an API key. Read it with: docker compose exec stumpery cat $key_file" >&2
fi

exec "$@"
