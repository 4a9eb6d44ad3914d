"""The names of those who hold work, in a form that is safe to keep and to match with pods."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Iterable, Set
from typing import Protocol

from jobtide.runtime.redaction import printable
from jobtide.triggers.reading import Reading

# Each reading's holders are kept, and are matched with pods at every pass.
MOST_HOLDERS = 2000
# Room for the longest name of a pod, and as much again around it.
_LONGEST_NAME = 512
# Where a server will not tell who has its work, asking at every read would only fill its log.
ASK_AGAIN_S = 60.0
_WORD = re.compile(r"[A-Za-z0-9]+")


class _Pod(Protocol):
    @property
    def uid(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def address(self) -> str: ...


def pods_of_holders(readings: Iterable[Reading], candidates: Iterable[_Pod]) -> dict[str, str]:
    """The uid of the pod behind each holder that has one.

    A holder is a pod's address, or has its name as whole words, as `worker@NAME` has.
    """
    holders = [holder for reading in readings for holder in reading.holders or ()]
    if not holders:
        return {}
    pods = list(candidates)
    by_address = {pod.address: pod.uid for pod in pods if pod.address}
    by_name = {tuple(_WORD.findall(pod.name)): pod.uid for pod in pods if pod.name}
    # The longest first, since one pod's name may begin another's.
    lengths = sorted({len(words) for words in by_name}, reverse=True)
    found = {}
    for holder in holders:
        words = tuple(_WORD.findall(holder))
        runs = (words[at : at + n] for n in lengths for at in range(len(words) - n + 1))
        if uid := by_address.get(holder) or next(filter(None, map(by_name.get, runs)), ""):
            found[holder] = uid
    return found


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
