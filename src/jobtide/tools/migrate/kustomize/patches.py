"""What a patch does that would mean something else under jobtide.sh."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from jobtide.api.authentication import AuthenticationSpec
from jobtide.api.groups import KEDA_V1
from jobtide.manifests.fields import Checker
from jobtide.manifests.files import Document, Severity
from jobtide.manifests.placeholders import has_placeholder
from jobtide.manifests.problems import SpecError
from jobtide.manifests.values import Manifest, entries, mapping_at, text_at
from jobtide.tools.migrate.grants import authentication_grants, trigger_grants
from jobtide.tools.migrate.kustomize.transformers import Patch
from jobtide.tools.validate.report import readable_triggers
from jobtide.tools.validate.structure import StructureCheck
from jobtide.triggers.catalog import find

_STRATEGY = ("spec", "scalingStrategy", "strategy")


def changes_scaling(patch: Patch) -> bool:
    """Whether it writes to the triggers or the strategy."""
    return any(
        all(a == b for a, b in zip(path, ("spec", key), strict=False))
        for path, _ in patch.writes
        for key in ("triggers", "scalingStrategy")
    )


def written_references(patch: Patch) -> Iterator[tuple[str, str]]:
    """The kind and name of each `authenticationRef` that it writes; empty for what it leaves."""
    for path, value in patch.writes:
        if patch.is_replacement and ("authenticationRef" in path or path[-1] == "triggers"):
            yield "", ""
        for _, trigger in entries(_as_manifest(path, value), "", "spec.triggers"):
            if any((ref := mapping_at(trigger, "authenticationRef")).values()):
                yield text_at(ref, "kind"), text_at(ref, "name")


def hazards(patch: Patch, moved: Document) -> Iterator[tuple[str, Severity]]:
    """`moved` is an object that the patch applies to, as it was written for KEDA."""
    if moved.group == KEDA_V1:
        yield f"patches {moved}, whose kind and keys change; fold the patch into it first", "error"
        return
    if patch.is_replacement:
        return
    parts = [_as_manifest(*write) | {"kind": moved.kind} for write in patch.writes]
    for (path, _), part in zip(patch.writes, parts, strict=True):
        for steps, problem in StructureCheck(part).unknown.items():
            # Kustomize's own directives start with a dollar.
            if not str(steps[-1]).startswith("$"):
                yield f"KEDA ignored this field, and jobtide.sh would refuse it: {problem}", "error"
        is_above = path == _STRATEGY[: len(path)] and moved.kind == "ScaledJob"
        if is_above and not mapping_at(part, "spec.scalingStrategy").get("strategy"):
            why = "which means default under keda.sh but exact under jobtide.sh"
            yield f"leaves {moved} no strategy, {why}; make it set strategy: default", "error"
        yield from _trigger_hazards(part)
    rollouts = [mapping_at(part, "spec.rollout") for part in parts]
    if {key for each in rollouts for key in each if each[key]} == {"propagationPolicy"}:
        why = "which ends running Jobs at a rollout only under keda.sh"
        yield (
            f"sets a propagationPolicy alone, {why}; to keep that, add strategy: immediate",
            "warning",
        )
    drops_policy = (("spec", "rollout", "propagationPolicy"), None) in patch.writes
    if drops_policy and not any(each.get("strategy") for each in rollouts):
        yield "removing this no longer makes the rollout gradual; set strategy: gradual", "error"
    if moved.kind.endswith("Authentication") and isinstance(body := patch.node.plain(), dict):
        parts = [body]
    for part in parts:
        if spec := Checker().convert(part.get("spec"), AuthenticationSpec, "spec"):
            yield from ((str(need), "warning") for need in authentication_grants(spec))


def _trigger_hazards(part: Manifest) -> Iterator[tuple[str, Severity]]:
    for trigger in readable_triggers(part):
        if not has_placeholder(trigger.type):
            try:
                find(trigger, local=False)
            except SpecError as error:
                yield error.problems[0].message, "error"
            yield from ((need.message, "warning") for need in trigger_grants(trigger))


def _as_manifest(path: tuple[str, ...], value: Any) -> Manifest:
    """An object that holds nothing but what is written."""
    for step in reversed(path):
        value = [value] if step == "-" or step.isdecimal() else {step: value}
    return value if isinstance(value, dict) else {}
