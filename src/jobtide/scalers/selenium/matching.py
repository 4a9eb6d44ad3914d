"""Which of a Selenium Grid's requests and slots belong to one kind of node. No I/O."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any, NamedTuple

import msgspec

from jobtide.triggers import Key, Problem, Settings

_DOWNLOADS = "se:downloadsEnabled"
# The Grid does not match on these.
_VENDOR_PREFIXES = ("goog:", "moz:", "ms:", "se:")

_MAC_RELEASES = ("10.6", *(f"10.{n}" for n in range(8, 16)), *(f"{n}.0" for n in range(11, 16)))
# Names in one group match one another. A bare "windows" or "mac" does not match its releases.
_PLATFORM_GROUPS = (
    "xp,winnt,windows_nt,windows nt,windows vista,windows 7,win7,windows 8,win8,windows 8.1,win8.1,"
    "windows 10,win10,windows 11,win11,windows server 2003,windows server 2008,windows server 2012",
    "mac,darwin,macos,mac os x,os x",
    "snow leopard,mountain lion,mavericks,yosemite,el capitan,sierra,high sierra,mojave,catalina,"
    "big sur,monterey,ventura,sonoma,sequoia,"
    + ",".join(f"{name} {release}" for name in ("os x", "macos") for release in _MAC_RELEASES),
    "linux,bsd,solaris",
    "android,dalvik",
    "any,",
)
_PLATFORMS = {name: group for group in _PLATFORM_GROUPS for name in group.split(",")}


class Slot(msgspec.Struct):
    stereotype: str = ""


class Session(msgspec.Struct):
    slot: Slot = msgspec.field(default_factory=Slot)


class Node(msgspec.Struct, rename="camel"):
    status: str
    session_count: int
    max_session: int
    stereotypes: str = ""
    sessions: tuple[Session, ...] = ()


class _Slots(msgspec.Struct):
    slots: int
    stereotype: dict[str, Any]


class Demand(NamedTuple):
    new_nodes: int
    busy_nodes: int
    """Those that run a session, or have room for a request that is about to be given to them."""
    sessions: int


class NodeKind(Settings, frozen=True, kw_only=True):
    """The node that each Job runs."""

    browser_name: Annotated[str, Key("The browser that requests ask for.")] = ""
    session_browser_name: Annotated[
        str, Key("The browser's name in a node's slots, where it differs, as for Edge.")
    ] = ""
    browser_version: Annotated[str, Key("Requests for any prefix of this version match.")] = ""
    platform_name: Annotated[str, Key("The platform that requests ask for.")] = ""
    capabilities: Annotated[str, Key("More capabilities that must match, as a JSON object.")] = ""
    node_max_sessions: Annotated[
        int, msgspec.Meta(gt=0), Key("How many sessions one node runs at once.")
    ] = 1
    enable_managed_downloads: Annotated[bool, Key("Whether the node manages downloads.")] = True

    def warnings(self) -> Iterator[Problem]:
        if self.capabilities and _decode(self.capabilities, dict) is None:
            yield Problem("capabilities", 'is ignored; use a JSON object such as {"a:b": "c"}')

    def demand(self, requests: list[str], nodes: list[Node]) -> Demand:
        own = _decode(self.capabilities, dict) or {}
        if self.enable_managed_downloads:
            own[_DOWNLOADS] = True
        names = {self.browser_name.lower()}
        unplaced = sum(self._fits(_decode(request, dict), names, own) for request in requests)
        names.add((self.session_browser_name or self.browser_name).lower())
        busy = sessions = 0
        # Fullest first, so that no idle node is called busy for a request that fits elsewhere.
        for node in sorted(nodes, key=lambda node: -node.session_count):
            used = sum(
                self._fits(_decode(s.slot.stereotype, dict), names, own) for s in node.sessions
            )
            offered = _decode(node.stereotypes, list[_Slots]) or ()
            slots = sum(each.slots for each in offered if self._fits(each.stereotype, names, own))
            room = min(slots - used, node.max_session - node.session_count)
            placed = max(min(room, unplaced), 0) if node.status.upper() == "UP" else 0
            unplaced -= placed
            busy += bool(used or placed)
            sessions += used
        return Demand(-(-unplaced // self.node_max_sessions), busy, sessions)

    def _fits(self, other: dict[str, Any] | None, names: set[str], own: dict[str, Any]) -> bool:
        if other is None:
            return False
        name, version, platform = (
            str(other.get(key) or "") for key in ("browserName", "browserVersion", "platformName")
        )
        return (
            name.lower() in names
            and (self.browser_version.startswith(version) if version else not self.browser_version)
            and _platform(platform) == _platform(self.platform_name)
            and (other.get(_DOWNLOADS) is not True or own.get(_DOWNLOADS) is True)
            and all(other.get(k) == v for k, v in own.items() if not k.startswith(_VENDOR_PREFIXES))
        )


def _platform(name: str) -> str:
    return _PLATFORMS.get(name.lower(), name.lower())


def _decode(text: str, shape: Any) -> Any:
    """None if it is malformed: one client's bad request must not hide the others."""
    with suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(text, type=shape)
    return None
