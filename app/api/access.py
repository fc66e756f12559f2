"""Who may call what."""

import re
from collections.abc import Mapping
from functools import lru_cache
from hashlib import sha256
from hmac import compare_digest
from ipaddress import ip_address

from pydantic import SecretStr
from starlette.types import Scope

from app.errors import ForbiddenError, UnauthenticatedError
from app.settings import Settings

Headers = Mapping[bytes, bytes]

MAY_WRITE = "stumpery.may_write"  # in the scope of a request whose key was checked

_PUBLIC = re.compile(r"/(|health|ready|docs|openapi\.json|(static|static-offline-docs)/.*)")
_POSTS_THAT_READ = re.compile(
    r"/(predict|explain|compare|datasets/preview|models/[^/]+/evaluate|v2/models/.+/infer)"
)
_HOST = re.compile(rb"(?:\[([^]]+)\]|([^:]+))(?::[0-9]+)?")
_FORWARDED = (b"forwarded", b"x-forwarded-for", b"x-real-ip")


def is_public(path: str) -> bool:
    return _PUBLIC.fullmatch(path) is not None


class Access:
    def __init__(self, settings: Settings) -> None:
        self._write_keys = _digests(settings.api_keys)
        self._read_keys = _digests(settings.read_keys)

    def check(self, scope: Scope, path: str, headers: Headers) -> None:
        reads = scope["method"] in ("GET", "HEAD")
        if not (self._write_keys or self._read_keys):
            _check_local(scope, headers, follows_link=reads and is_public(path))
        elif not (reads and is_public(path)):
            reads = reads or _POSTS_THAT_READ.fullmatch(path) is not None
            scope[MAY_WRITE] = self._check_key(headers, reads)

    def _check_key(self, headers: Headers, reads: bool) -> bool:
        """Whether the key may also write."""
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        # Digests are of one length, so the time taken tells nothing of a key, nor of its length.
        digest = sha256(key.strip()).digest()
        may_write = sum(compare_digest(digest, known) for known in self._write_keys)
        may_read = sum(compare_digest(digest, known) for known in self._read_keys)
        if scheme.lower() != b"bearer" or not (may_write or may_read):
            raise UnauthenticatedError(
                "The key is missing or wrong; send the header 'Authorization: Bearer KEY'."
            )
        if not (may_write or reads):
            raise ForbiddenError(
                "This key may only read, predict and explain; use one from STUMPERY_API_KEYS."
            )
        return bool(may_write)


def _digests(keys: list[SecretStr]) -> list[bytes]:
    return [sha256(key.get_secret_value().encode()).digest() for key in keys]


def _check_local(scope: Scope, headers: Headers, follows_link: bool) -> None:
    client, host = scope.get("client"), headers.get(b"host", b"")
    # Checking the Host header stops DNS rebinding.
    is_local = client and _is_loopback(client[0]) and _names_loopback(host)
    if not is_local or not headers.keys().isdisjoint(_FORWARDED):
        raise ForbiddenError(
            "With no key set, only callers on this machine are served, at localhost; "
            "set STUMPERY_API_KEYS to serve others."
        )
    origin = headers.get(b"origin")
    foreign_origin = origin is not None and origin.partition(b"://")[2] != host
    foreign_site = headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site")
    if foreign_origin or (foreign_site and not follows_link):
        raise ForbiddenError(
            "With no key set, requests on behalf of another site are refused; "
            "set STUMPERY_API_KEYS and send a key."
        )


@lru_cache(maxsize=64)
def _names_loopback(host: bytes) -> bool:
    parts = _HOST.fullmatch(host)
    name = (parts[1] or parts[2]).decode("latin-1").lower() if parts else ""
    return name == "localhost" or _is_loopback(name)


@lru_cache(maxsize=64)
def _is_loopback(address: str) -> bool:
    try:
        return ip_address(address.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return False
