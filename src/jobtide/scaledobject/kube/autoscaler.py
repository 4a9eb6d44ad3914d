"""Keep one ScaledObject's HPA as it should be, and find any other that scales its target."""

from __future__ import annotations

import math
from collections.abc import Sequence

import msgspec

from jobtide.api.groups import KEDA
from jobtide.api.scaledobject.model import ScaledObject
from jobtide.api.scaledobject.names import CHECK_FAILED, TRANSFER_HPA_ANNOTATION
from jobtide.api.status import NotReady
from jobtide.kube.client import ApiError, path_of
from jobtide.kube.reading import decoded
from jobtide.runtime.clock import monotonic
from jobtide.scaledobject.hpa import (
    ExternalMetric,
    hpa_of,
    is_up_to_date,
    with_bounds,
)
from jobtide.scaledobject.kube.caches import Caches
from jobtide.scaledobject.kube.objects import HpaObject, HpaState
from jobtide.scaledobject.planner.decision import Bounds

_JSON_PATCH = "application/json-patch+json"
_NAME_FIELD = "spec.advanced.horizontalPodAutoscalerConfig.name"
# Another operator that wants the HPA otherwise would answer each write at once.
_UNDO_GAP_S = 1


class Autoscaler:
    __slots__ = ("_agreed", "_caches", "_names", "_undone_at")

    def __init__(self, caches: Caches, stored_name: str) -> None:
        """`stored_name` is that in `status`, which finds an HPA on a target that was given up."""
        self._caches = caches
        self._names = (stored_name,) if stored_name else ()
        self._agreed: tuple[object, ...] = ()
        """The last inputs, and the stored HPA that was found or made to match them."""
        self._undone_at = -math.inf

    def own(self, scaled_object: ScaledObject) -> HpaState | None:
        cached = self._caches.hpas.named(scaled_object.ref.namespace, scaled_object.hpa_name)
        return cached.value if cached and _is_own(cached.value, scaled_object) else None

    def stored_metrics(self, scaled_object: ScaledObject) -> tuple[ExternalMetric, ...]:
        return own.metrics if (own := self.own(scaled_object)) else ()

    def conflict(self, scaled_object: ScaledObject) -> NotReady | None:
        hpas, namespace = self._caches.hpas, scaled_object.ref.namespace
        if refusal := hpas.watch(namespace).refusal:
            return NotReady(CHECK_FAILED, f"cannot read HPAs: {refusal}")
        for cached in hpas.under((namespace, *scaled_object.target.key)).values():
            hpa: HpaState = cached.value
            if not (hpa.is_exempt or _is_own(hpa, scaled_object)):
                return _in_the_way(hpa, scaled_object)
        name = scaled_object.hpa_name
        if scaled_object.has_hpa and hpas.named(namespace, name) and not self.own(scaled_object):
            why = f"the HPA {name} is not this ScaledObject's; set another name in {_NAME_FIELD}"
            return NotReady(CHECK_FAILED, why)
        return None

    async def keep(
        self, scaled_object: ScaledObject, external: Sequence[ExternalMetric], bounds: Bounds
    ) -> bool:
        """Creates or corrects it. False if that has to wait. Raises ApiError."""
        own = self.own(scaled_object)
        inputs = scaled_object, external, bounds
        if self._agreed == (*inputs, own and own.written):
            return True
        await self.remove(scaled_object, but=scaled_object.hpa_name)
        wanted = with_bounds(hpa_of(scaled_object, external), bounds)
        api, namespace = self._caches.api, scaled_object.ref.namespace
        self._names = (scaled_object.hpa_name,)
        if own is None:
            try:
                reply = await api.request("POST", _path(namespace), wanted)
            except ApiError as error:
                # The watch has yet to show it, and will ask for another pass.
                if error.status == 409:
                    return True
                raise
        elif not is_up_to_date(wanted, msgspec.json.decode(own.written)):
            if self._agreed[:-1] == inputs:
                if monotonic() < self._undone_at + _UNDO_GAP_S:
                    return False
                self._undone_at = monotonic()
            parts = {f"/metadata/{key}": value for key, value in wanted["metadata"].items()}
            patch = [{"op": "test", "path": "/metadata/uid", "value": own.uid}] + [
                {"op": "add", "path": path, "value": value}
                for path, value in (parts | {"/spec": wanted["spec"]}).items()
            ]
            path = _path(namespace, own.name)
            reply = await api.request("PATCH", path, patch, content_type=_JSON_PATCH)
        else:
            self._agreed = (*inputs, own.written)
            return True
        # Whatever a webhook has made of it stands, or the two would take turns for ever.
        stored = decoded(reply.body, HpaObject).cached()
        self._caches.hpas.update(stored)
        self._agreed = (*inputs, stored.value.written)
        return True

    async def remove(self, scaled_object: ScaledObject, but: str = "") -> None:
        """Deletes each HPA that is its own. Raises ApiError."""
        hpas, namespace = self._caches.hpas, scaled_object.ref.namespace
        on_target = hpas.under((namespace, *scaled_object.target.key))
        for name in {*self._names, *on_target, scaled_object.hpa_name} - {but}:
            cached = hpas.named(namespace, name)
            if cached and _is_own(cached.value, scaled_object):
                options = {"preconditions": {"uid": cached.value.uid}}
                try:
                    await self._caches.api.request("DELETE", _path(namespace, name), options)
                except ApiError as error:
                    if error.status not in (404, 409):
                        raise
                self._agreed = ()


def _is_own(hpa: HpaState, scaled_object: ScaledObject) -> bool:
    """By the owner's name and not its uid, which a restore from a backup changes."""
    ref = scaled_object.ref
    if hpa.owner[1] == ref.kind:
        return hpa.owner == (ref.api_version, ref.kind, ref.name)
    was_orphaned = scaled_object.like_keda and hpa.name_label == ref.name
    return hpa.name == scaled_object.hpa_name and (scaled_object.takes_over_hpa or was_orphaned)


def _in_the_way(hpa: HpaState, scaled_object: ScaledObject) -> NotReady:
    what = f"the HPA {hpa.name} also scales {scaled_object.target}"
    if hpa.owner == (KEDA.api_version, scaled_object.ref.kind, scaled_object.ref.name):
        fix = "it goes once its keda.sh ScaledObject is paused; if KEDA has stopped, delete it"
        return NotReady("WaitingForNamesake", f"{what}; {fix}")
    fix = f'take it over with the annotation {TRANSFER_HPA_ANNOTATION}: "true"'
    return NotReady("OtherWriter", f"{what}; delete it, or {fix} and its name in {_NAME_FIELD}")


def _path(namespace: str, name: str = "") -> str:
    return path_of("autoscaling/v2", "horizontalpodautoscalers", namespace, name)
