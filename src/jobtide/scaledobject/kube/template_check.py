"""Whether the target's pod template has what its ScaledObject refers to."""

from __future__ import annotations

import math

import msgspec

from jobtide.api.scaledobject.model import ScaledObject
from jobtide.api.scaledobject.names import CHECK_FAILED
from jobtide.api.scaledobject.triggers import RESOURCES, defaulted_by, template_problems
from jobtide.api.status import NotReady
from jobtide.kube.client import ApiClient, ApiError, path_of
from jobtide.kube.reading import list_all
from jobtide.manifests.values import Manifest
from jobtide.runtime.clock import monotonic

# LimitRanges are not watched.
_RECHECK_S = 60


class TemplateCheck:
    __slots__ = ("_api", "_checked", "_due_at", "not_ready")

    def __init__(self, api: ApiClient) -> None:
        self._api = api
        self._checked: tuple[ScaledObject, bytes] | None = None
        self._due_at = math.inf
        self.not_ready: NotReady | None = None

    async def run(self, scaled_object: ScaledObject, template: bytes) -> None:
        if self._checked == (scaled_object, template) and monotonic() < self._due_at:
            return
        decoded, self._due_at = msgspec.json.decode(template), math.inf
        problems = list(template_problems(scaled_object, decoded))
        if problems and scaled_object.resources:
            defaulted = await self._defaulted(scaled_object.ref.namespace)
            problems = list(template_problems(scaled_object, decoded, defaulted))
            self._due_at = monotonic() + _RECHECK_S
        message = "; ".join(map(str, problems))
        self.not_ready = NotReady(CHECK_FAILED, message) if message else None
        self._checked = scaled_object, template

    async def _defaulted(self, namespace: str) -> list[str]:
        """The resources of which a LimitRange gives every container some. In doubt, both."""
        try:
            found = await list_all(self._api, path_of("v1", "limitranges", namespace), Manifest, {})
        except ApiError:
            return list(RESOURCES)
        return defaulted_by(found)
