"""The parts of a URL that may be shown."""

from __future__ import annotations

import re
from collections.abc import Iterator

from yarl import URL

from jobtide.manifests.problems import Problem
from jobtide.net.errors import endpoint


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


def endpoint_of(url: str) -> str:
    """`host:port`, or empty if there is no host."""
    parsed = _parse(url)
    return endpoint(parsed.raw_host, parsed.port) if parsed.raw_host else ""


def url_problems(key: str, url: str) -> Iterator[Problem]:
    """For `Settings.problems`: whether this key's value is an HTTP URL."""
    parsed = _parse(url)
    if parsed.scheme not in ("http", "https") or not parsed.raw_host:
        yield Problem(key, "use a URL such as http://host:port/path or https://host/path")
