"""The API groups in which this operator serves one kind."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

import structlog

from jobtide.api.crds import OWN_CRD_LABEL
from jobtide.api.groups import JOBTIDE, KEDA
from jobtide.kube.client import ApiClient, path_of
from jobtide.kube.informer import Informer
from jobtide.kube.resources import Resource

log = structlog.get_logger()


class Served:
    """With no `groups`: `jobtide.sh`, and `keda.sh` while the CRD of that name is jobtide's own."""

    def __init__(
        self,
        api: ApiClient,
        crd: str,
        groups: Collection[str],
        changed: Callable[[], None],
        on_settled: Callable[[], None] = lambda: None,
    ) -> None:
        self._crd, self._changed = crd, changed
        self.groups = set(groups or [JOBTIDE.name])
        self.informers: list[Informer[Any]] = []
        if not groups:
            path = path_of("apiextensions.k8s.io/v1", "customresourcedefinitions")
            query = {
                "fieldSelector": f"metadata.name={crd}",
                "labelSelector": "=".join(OWN_CRD_LABEL),
            }
            self.informers.append(
                Informer(
                    api,
                    path,
                    Resource,
                    self,
                    query=query,
                    metadata_only=True,
                    optional=True,
                    on_settled=on_settled,
                )
            )

    def listed(self, items: list[Resource], asked_at: float) -> None:
        self._own_crd(bool(items))

    def changed(self, item: Resource, *, deleted: bool) -> None:
        self._own_crd(not deleted)

    def _own_crd(self, own: bool) -> None:
        if own != (KEDA.name in self.groups):
            self.groups ^= {KEDA.name}
            plural = self._crd.partition(".")[0]
            log.info("serving", groups=",".join(sorted(self.groups)), resource=plural)
            self._changed()
