"""CloudEventSources, with sinks that take their events, refuse them or hang."""

import itertools
import time
from typing import NamedTuple

from bench.churn.tenants import GROUPS, Tenants
from bench.stage import Manifest
from tests.support.cloud_events import event_source
from tests.support.receiver import Receiver
from tests.support.web import Seen

# Longer than the operator waits.
_HUNG_S = 5


class _Sort(NamedTuple):
    group: str
    cluster: bool
    sink: str


_SORTS = [
    _Sort(group, cluster, sink)
    for group, (cluster, sink) in itertools.product(
        GROUPS, [(True, "takes"), (False, "takes"), (False, "refuses"), (False, "hangs")]
    )
]


class EventSources:
    def __init__(self, tenants: Tenants, sink: Receiver) -> None:
        self._tenants, self._sink = tenants, sink
        sink.answer = _answer
        self._sources = {sort: self._create(sort) for sort in _SORTS}
        self.weights = {self._replace_event_source: 6, self._edit_event_source: 3}

    def move_out_of(self, namespace: str) -> None:
        for sort, source in self._sources.items():
            if source["metadata"].get("namespace") == namespace:
                self._sources[sort] = self._create(sort)

    def _create(self, sort: _Sort) -> Manifest:
        name = self._tenants.name("source")
        source = event_source(self._uri(sort), name=name, group=sort.group, cluster=sort.cluster)
        return self._tenants.namespace().create(source)

    def _uri(self, sort: _Sort) -> str:
        return f"{self._sink.url}/{self._tenants.name(sort.sink)}"

    def _replace_event_source(self) -> None:
        sort = self._tenants.chance.choice(_SORTS)
        self._tenants.admin.delete(self._sources[sort])
        self._sources[sort] = self._create(sort)

    def _edit_event_source(self) -> None:
        sort = self._tenants.chance.choice(_SORTS)
        destination = {"http": {"uri": self._uri(sort)}}
        self._tenants.admin.patch(self._sources[sort], {"spec": {"destination": destination}})


def _answer(seen: Seen) -> int:
    if seen.path.startswith("/hangs"):
        time.sleep(_HUNG_S)
    return 200 if seen.path.startswith("/takes") else 503
