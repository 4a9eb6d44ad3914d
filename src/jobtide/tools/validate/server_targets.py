"""Check ScaledObjects against the targets, LimitRanges and other scalers in a cluster."""

from __future__ import annotations

from jobtide.api.scaledobject.model import ScaledObject
from jobtide.kube.client import ApiClient, ApiError, path_of
from jobtide.kube.reading import get, list_all
from jobtide.manifests.problems import Problem
from jobtide.manifests.values import Manifest
from jobtide.scaledjob.kube.dry_run import lacks_right
from jobtide.scaledobject.kube.discovery import scalable_resource
from jobtide.tools.validate.inventory import Inventory
from jobtide.tools.validate.report import Checked
from jobtide.tools.validate.rivals import SCALERS, Scaler, Scalers
from jobtide.tools.validate.targets import (
    TARGET,
    UNLESS_DEFAULTED,
    check_template,
    missing_requests,
)


class TargetChecks:
    """An object in the files takes the place of the cluster's."""

    def __init__(self, api: ApiClient, inventory: Inventory) -> None:
        self._api, self._inventory = api, inventory
        self._scalers: dict[str, Scalers] = {}

    async def run(self, scaled_object: ScaledObject, check: Checked) -> None:
        """Raises ApiError."""
        namespace = self._inventory.namespace_of(check.document)
        for what, step in (
            ("its target", self._check_target),
            ("other scalers", self._find_rivals),
        ):
            try:
                await step(scaled_object, namespace, check)
            except ApiError as error:
                if not lacks_right(error):
                    raise
                check.warn(TARGET, f"not checked against {what} in the cluster: {error}")

    async def _check_target(
        self, scaled_object: ScaledObject, namespace: str, check: Checked
    ) -> None:
        inventory, user, wanted = self._inventory, check.document, scaled_object.target
        group, kind, name = wanted.key
        resource = await scalable_resource(self._api, wanted)
        if isinstance(resource, Problem):
            check.errors.append(resource)
            return
        if inventory.has(user, kind, name, group):
            target = (found := inventory.target(user)) and found.manifest
        else:
            path = path_of(wanted.api_version, resource, namespace, name)
            if target := await get(self._api, path, Manifest):
                check_template(scaled_object, target, check)
                slips = (f"{TARGET}.name", f"{TARGET}.kind")
                check.warnings = [each for each in check.warnings if each.field not in slips]
            else:
                check.error(TARGET, f"{wanted} is not in these files or the cluster; add it")
        if target and missing_requests(scaled_object, target, ()):
            limit_ranges = await self._list("v1", "LimitRange", namespace)
            limit_ranges += (each.manifest for each in inventory.beside(user, "", "LimitRange"))
            check.warnings = [p for p in check.warnings if not p.message.endswith(UNLESS_DEFAULTED)]
            check.errors.extend(missing_requests(scaled_object, target, limit_ranges))

    async def _find_rivals(
        self, scaled_object: ScaledObject, namespace: str, check: Checked
    ) -> None:
        if namespace not in self._scalers:
            stored = [each for kind in SCALERS for each in await self._list(*kind, namespace)]
            self._scalers[namespace] = Scalers(map(Scaler, stored))
        for scaler, problem in self._scalers[namespace].conflicts(scaled_object):
            group = scaler.manifest["apiVersion"].partition("/")[0]
            if not self._inventory.has(check.document, scaler.kind, scaler.name, group):
                check.errors.append(problem)

    async def _list(self, api_version: str, kind: str, namespace: str) -> list[Manifest]:
        """Empty if the cluster lacks the kind."""
        path = path_of(api_version, f"{kind.lower()}s", namespace)
        try:
            items = await list_all(self._api, path, Manifest, {})
        except ApiError as error:
            if error.status != 404:
                raise
            return []
        return [item | {"apiVersion": api_version, "kind": kind} for item in items]
