"""What both Solace triggers share: finding the active broker, and several targets at once."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, TypeVar

import msgspec

from jobtide.net import Address, NetError, StatusError
from jobtide.scalers.common.failover import problems_in_urls
from jobtide.scalers.common.http import HttpSettings, HttpTrigger
from jobtide.scalers.common.http_auth import basic
from jobtide.scalers.common.paths import url_below
from jobtide.triggers import Key, Problem, Reading, TriggerError
from jobtide.triggers.urls import address_of, host_of

T = TypeVar("T")


class SempSettings(HttpSettings, frozen=True, kw_only=True):
    held_in_count = True

    urls: Annotated[
        tuple[str, ...],
        Key("Each broker's SEMP URL. One whose VPN is up is read.", name="solaceSempBaseURL"),
    ]
    message_vpn: Annotated[str, Key("The Message VPN.")]
    # Each type gives these their keys.
    username: str
    password: str

    def all_targets(self) -> Mapping[str, float]:
        """By key, in KEDA's order."""
        raise NotImplementedError

    def targets(self) -> dict[str, float]:
        return {key: target for key, target in self.all_targets().items() if target > 0}

    @property
    def first_target(self) -> str:
        return next(iter(self.targets()), "")

    def combined(self, values: Mapping[str, float]) -> tuple[float, str]:
        """The value that asks for most Jobs, in units of the first target, and its target's key."""
        targets = self.targets()
        key = max(targets, key=lambda key: values[key] / targets[key])
        return values[key] * targets[self.first_target] / targets[key], key

    def problems(self) -> Iterator[Problem]:
        yield from problems_in_urls("solaceSempBaseURL", self.urls)
        if not self.targets():
            first, *others = self.all_targets()
            fix = f"set this above 0, or one of {', '.join(others)}"
            yield Problem("|".join((first, *others)), fix)

    def host_and_port(self) -> Address | None:
        return address_of(self.urls[0])

    def hosts(self) -> Iterable[str]:
        return map(host_of, self.urls)

    def headers(self) -> dict[str, str]:
        return {"Authorization": basic(self.username, self.password)}


class _State(msgspec.Struct):
    state: str


class _Vpn(msgspec.Struct):
    data: _State


SettingsT = TypeVar("SettingsT", bound=SempSettings)


class SempTrigger(HttpTrigger[SettingsT]):
    @abstractmethod
    async def read_from(self, broker: str) -> Reading:
        """`broker` is the URL of one whose VPN is up."""

    @property
    def deadline_s(self) -> float:
        """Time for each of the others to be silent, and then for the requests."""
        return (len(self.settings.urls) + 3) * self.context.policy.timeout_s

    async def start(self) -> None:
        await super().start()
        self._brokers = list(self.settings.urls)

    async def read(self) -> Reading:
        failures: list[Exception] = []
        for broker in self._brokers:
            try:
                # A standby answers too, with numbers that are not the VPN's.
                vpn = await self.monitor(_Vpn, broker, select="state")
                if vpn.data.state != "up":
                    raise NetError(f"{address_of(broker)}: the VPN is not up")
                reading = await self.read_from(broker)
            except NetError as error:
                failures.append(error)
                continue
            self._brokers.sort(key=lambda other: other != broker)
            return reading
        refused = all(isinstance(each, StatusError) and each.status == 401 for each in failures)
        raise TriggerError("; ".join(map(str, failures)), setup=refused)

    async def monitor(self, shape: type[T], broker: str, *path: str, **params: str) -> T:
        """Reads the VPN, or what is at `path` below it, from SEMP v2."""
        names = (self.settings.message_vpn, *path)
        # A comma would end the name.
        url = url_below(broker, "SEMP", "v2", "monitor", "msgVpns", *names, safe="")
        reply = await self.request(url, params=params, check=False)
        if reply.status in (400, 404) and b'"NOT_FOUND"' in reply.body:
            what = f'queue "{path[1]}" in VPN' if path else "VPN"
            raise NetError(f'{reply.endpoint}: has no {what} "{names[0]}"')
        return await self.context.parse(reply.check().json, shape)
