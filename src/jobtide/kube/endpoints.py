"""The ready pods of a Service, from its EndpointSlices."""

from __future__ import annotations

from collections import defaultdict

import msgspec

from jobtide.api.cluster import Endpoint


class _Conditions(msgspec.Struct):
    ready: bool | None = None


class _Target(msgspec.Struct):
    name: str = ""
    uid: str = ""


class _Endpoint(msgspec.Struct, rename="camel"):
    addresses: list[str]
    conditions: _Conditions = msgspec.field(default_factory=_Conditions)
    target_ref: _Target = msgspec.field(default_factory=_Target)


class _Port(msgspec.Struct):
    port: int | None = None


class EndpointSlice(msgspec.Struct, rename="camel"):
    address_type: str
    endpoints: list[_Endpoint] | None = None
    ports: list[_Port] | None = None


def ready_pods(slices: list[EndpointSlice]) -> list[Endpoint]:
    """A pod is in one slice for each IP family, and for a moment it may be in several."""
    addresses: dict[str, set[str]] = defaultdict(set)
    ports: dict[str, set[int]] = defaultdict(set)
    family = ""
    for part in sorted(slices, key=lambda part: part.address_type):
        numbers = {port.port for port in part.ports or () if port.port}
        for endpoint in part.endpoints or ():
            if not numbers or endpoint.conditions.ready is False:
                continue
            if not (pod := endpoint.target_ref.name or endpoint.target_ref.uid):
                # Nothing says which of these are the same server, so one family stands for all.
                if (family := family or part.address_type) != part.address_type:
                    continue
                pod = endpoint.addresses[0]
            addresses[pod].add(endpoint.addresses[0])
            ports[pod] |= numbers
    return [
        Endpoint(tuple(sorted(found, key=lambda one: ":" in one)), tuple(sorted(ports[pod])))
        for pod, found in sorted(addresses.items())
    ]
