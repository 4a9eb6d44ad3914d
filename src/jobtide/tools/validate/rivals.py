"""Find the HPAs and ScaledObjects that claim a ScaledObject's target, or its HPA's name."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import PurePath

from jobtide.api.groups import GROUPS
from jobtide.api.scaledobject import names
from jobtide.api.scaledobject.model import ScaledObject
from jobtide.api.scaledobject.parse import check_scaled_object
from jobtide.manifests.fields import Checker
from jobtide.manifests.files import Document
from jobtide.manifests.problems import Problem
from jobtide.manifests.values import Manifest, entries, mapping_at, text_at
from jobtide.tools.validate.inventory import Inventory, target_of

_HPA = "HorizontalPodAutoscaler"
SCALERS = (("autoscaling/v2", _HPA), *((g.api_version, "ScaledObject") for g in GROUPS.values()))
"""The `apiVersion` and `kind` of whatever may scale a workload."""

_HPA_NAME = "spec.advanced.horizontalPodAutoscalerConfig.name"
_TAKE_OVER = (
    f'delete it, or take it over with the annotation {names.TRANSFER_HPA_ANNOTATION}: "true" and'
    f" its name in {_HPA_NAME}"
)


class Scaler:
    """An HPA or a ScaledObject, which may be malformed. It has a `document` if it is in a file."""

    def __init__(self, manifest: Manifest, document: Document | None = None) -> None:
        self.manifest, self.document = manifest, document
        self.kind, self.name = manifest["kind"], text_at(manifest, "metadata.name")
        self.target, self.hpa_name = target_of(manifest), self.name
        if self.kind != _HPA:
            parsed = check_scaled_object(manifest, Checker())
            self.hpa_name = parsed.hpa_name if parsed and parsed.has_hpa else ""
            self._is_exempt = bool(parsed and parsed.pause.leaves_count)
        else:
            said = mapping_at(manifest, "metadata.annotations").get(names.HPA_OWNERSHIP_ANNOTATION)
            # Where it has a ScaledObject, that is named in its place.
            self._is_exempt = said == "false" or bool(self._owners())

    def __str__(self) -> str:
        file = self.document
        place = f"at {file.file}:{file.line()}" if file else "in the cluster"
        return f"{self.kind} {self.name} {place}"

    def conflict(self, scaled_object: ScaledObject) -> Problem | None:
        """Were both in one namespace."""
        if self._belongs_to(scaled_object) or scaled_object.pause.leaves_count:
            return None
        if self.target.key == scaled_object.target.key and not self._is_exempt:
            fix = _TAKE_OVER if self.kind == _HPA else "put all the triggers in one ScaledObject"
            return Problem("spec.scaleTargetRef", f"{self} also scales {self.target}; {fix}")
        if scaled_object.has_hpa and self.hpa_name == scaled_object.hpa_name:
            return Problem(_HPA_NAME, f"{self} has the HPA name {self.hpa_name}; set another")
        return None

    def _owners(self) -> list[str]:
        owners = (each for _, each in entries(self.manifest, "", "metadata.ownerReferences"))
        return [text_at(each, "name") for each in owners if each.get("kind") == "ScaledObject"]

    def _belongs_to(self, scaled_object: ScaledObject) -> bool:
        """A ScaledObject of the same name is another version of it, in either group."""
        name = scaled_object.ref.name
        if self.kind != _HPA:
            return self.name == name
        if owners := self._owners():
            return name in owners
        label = mapping_at(self.manifest, "metadata.labels").get(names.NAME_LABEL)
        is_taken = scaled_object.takes_over_hpa or (scaled_object.like_keda and label == name)
        return is_taken and self.name == scaled_object.hpa_name


class Scalers:
    def __init__(self, scalers: Iterable[Scaler]) -> None:
        self._claims: dict[object, list[Scaler]] = defaultdict(list)
        for scaler in scalers:
            self._claims[scaler.target.key].append(scaler)
            self._claims[scaler.hpa_name].append(scaler)

    def conflicts(self, scaled_object: ScaledObject) -> Iterator[tuple[Scaler, Problem]]:
        claims = (scaled_object.target.key, scaled_object.hpa_name)
        for scaler in dict.fromkeys(each for key in claims for each in self._claims.get(key, ())):
            if problem := scaler.conflict(scaled_object):
                yield scaler, problem


class RivalCheck:
    """Objects in different folders may be for different environments."""

    def __init__(self, documents: Iterable[Document], inventory: Inventory) -> None:
        kinds = {(version.partition("/")[0], kind) for version, kind in SCALERS}
        scalers = (Scaler(d.manifest, d) for d in documents if (d.group, d.kind) in kinds)
        self._scalers, self._inventory = Scalers(scalers), inventory

    def run(self, scaled_object: ScaledObject, own: Document, check: Checker) -> None:
        inventory = self._inventory
        for scaler, problem in self._scalers.conflicts(scaled_object):
            other = scaler.document or own
            namespaces = {inventory.namespace_of(each) for each in (own, other)}
            if len(namespaces) == 1 and PurePath(other.file).parent == PurePath(own.file).parent:
                check.errors.append(problem)
            elif len(namespaces - {""}) < 2 and inventory.target(other) is inventory.target(own):
                check.warn(problem.field, f"if both are applied: {problem.message}")
