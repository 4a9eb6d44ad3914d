"""What the user asks for beside the manifest, and the defaults for what they leave out."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import msgspec
from msgspec.structs import replace

from jobtide.api.triggers import TriggerSpec
from jobtide.manifests.files import Document
from jobtide.manifests.problems import InputError
from jobtide.tools.simulate.arrivals import stream
from jobtide.tools.simulate.queue import Evidence, Gauge
from jobtide.tools.simulate.traffic import Workers

_KINDS = ("ScaledJob", "ScaledObject")
_HIGHEST_DEFAULT_RATE = 0.5
# At the maximum, every way to scale looks alike.
_DEFAULT_LOAD = 0.4


class Choices(msgspec.Struct, frozen=True, kw_only=True):
    """None leaves it to the manifest."""

    trigger: str
    poll_s: int | None
    maximum: int | None
    evidence: Evidence | None
    target: float | None
    lag_s: float | None
    workers: Workers
    batch: int | None
    keeps: bool | None
    times: Sequence[float] | None
    """Of the arrivals. Without them, there is a stream."""
    rate: float | None
    duration_s: float
    seed: int

    def trigger_among(self, specs: Sequence[TriggerSpec]) -> TriggerSpec:
        """The first of that name or type. Raises InputError."""
        for spec in specs:
            if self.trigger in ("", spec.label, spec.type):
                return spec
        labels = ", ".join(spec.label for spec in specs)
        raise InputError(f"--trigger: there is no {self.trigger}; use one of {labels}")

    def gauge_from(self, gauge: Gauge) -> Gauge:
        lag_s = gauge.lag_s if self.lag_s is None else self.lag_s
        return replace(gauge, target=self.target or gauge.target, lag_s=lag_s)

    def workers_for(self, gauge: Gauge, usual_batch: int) -> Workers:
        keeps = gauge.evidence not in ("length", "tracked") if self.keeps is None else self.keeps
        return replace(self.workers, batch=self.batch or usual_batch, keeps=keeps)

    def arrivals(self, maximum: int) -> Sequence[float]:
        """By default, at least one message, and few enough to leave room. Raises InputError."""
        workers = self.workers
        slot_s = workers.pending_s[1] + workers.boot_s[1] + workers.work_s[1] + 1
        usual = min(_DEFAULT_LOAD * maximum / slot_s, _HIGHEST_DEFAULT_RATE)
        rate = self.rate or max(usual, 1 / max(self.duration_s, 1))
        return self.times or stream(rate, self.duration_s, self.seed)


def choose(documents: Iterable[Document], name: str, file: str) -> Document:
    """The ScaledJob or ScaledObject of that name, or the only one. Raises InputError."""
    found = [document for document in documents if document.kind in _KINDS]
    if not found:
        raise InputError(f"{file}: holds no ScaledJob or ScaledObject")
    kinds = [kind for kind in _KINDS if any(d.kind == kind for d in found)]
    chosen = [d for d in found if name in ("", d.name, *_names_of(d))]
    if len(chosen) != 1:
        names = ", ".join(_names_of(document)[len(kinds) - 1] for document in found)
        raise InputError(f"{file}: choose one {' or '.join(kinds)} with --name: {names}")
    return chosen[0]


def _names_of(document: Document) -> tuple[str, str]:
    """Without and with its kind."""
    name = "/".join(filter(None, (document.namespace, document.name)))
    return name, f"{document.kind.lower()}/{name}"
