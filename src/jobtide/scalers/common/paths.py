"""Puts a user's names into the path of a URL."""

from __future__ import annotations

from collections.abc import Iterator
from urllib.parse import quote

from yarl import URL

from jobtide.triggers import Problem


def url_below(base: str, *segments: str, safe: str = "*,:") -> URL:
    """Each segment stays one, whatever it holds. A query or fragment in `base` is dropped.

    Do not turn it into text. Parsing that again would unescape a `;`, at which Java's servers cut
    a segment short.
    """
    url = URL(base)
    path = "/".join([url.raw_path.rstrip("/"), *(quote(each, safe=safe) for each in segments)])
    return url.with_path(path, encoded=True)


def problems_in_segment(key: str, name: str) -> Iterator[Problem]:
    """No escape keeps these two from changing the path."""
    if name in (".", ".."):
        yield Problem(key, "use a name, and not . or ..")
