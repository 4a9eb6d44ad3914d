"""The names of those who hold work, in a form that is safe to keep and to match with pods."""

from __future__ import annotations

import ipaddress
from collections.abc import Iterable, Set

from jobtide.runtime.redaction import printable

# Each reading's holders are kept, and are matched with pods at every pass.
MOST_HOLDERS = 2000
# Room for the longest name of a pod, and as much again around it.
_LONGEST_NAME = 512
# Where a server will not tell who has its work, asking at every read would only fill its log.
ASK_AGAIN_S = 60.0


def named(names: Iterable[str | None]) -> frozenset[str] | None:
    """From one name for each holder, which may be missing. None if all of them are."""
    given = list(names)
    known = frozenset(filter(None, given))
    return known if known or not given else None


def bounded(holders: Set[str]) -> frozenset[str] | None:
    """None if there are too many. Names are users' text, so they are cut and made printable."""
    if len(holders) > MOST_HOLDERS:
        return None
    return frozenset(map(_plain, holders))


def _plain(name: str) -> str:
    if name.startswith("::"):
        # A server that listens on IPv6 knows a pod's IPv4 address in this form.
        try:
            return str(ipaddress.IPv6Address(name).ipv4_mapped or name)
        except ValueError:
            pass
    fit = len(name) <= _LONGEST_NAME and name.isprintable()
    return name if fit else printable(name, _LONGEST_NAME)
