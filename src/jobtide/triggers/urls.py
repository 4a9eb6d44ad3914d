"""The parts of a URL that may be shown."""

from __future__ import annotations

import re

from yarl import URL

from jobtide.net.errors import Address


def _parse(url: str) -> URL:
    try:
        return URL(url)
    except ValueError:
        return URL()


def names_service(host: str) -> bool:
    return bool(re.fullmatch(r"[^.]+\.[^.]+\.svc(\.cluster\.local)?\.?", host))


def host_of(url: str) -> str:
    """Empty if there is none."""
    return _parse(url).raw_host or ""


def address_of(url: str) -> Address | None:
    parsed = _parse(url)
    return Address(parsed.raw_host, parsed.port or 0) if parsed.raw_host else None


def is_http(url: str) -> bool:
    return _parse(url).scheme in ("http", "https") and bool(host_of(url))
