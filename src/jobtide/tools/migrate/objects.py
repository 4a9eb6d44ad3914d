"""Decide how one ScaledJob or authentication object changes."""

from __future__ import annotations

from msgspec.structs import replace

from jobtide.api.authentication import AuthenticationSpec
from jobtide.api.groups import JOBTIDE, KEDA, KEDA_FINALIZER, KEDA_V1, PAUSED_ANNOTATION
from jobtide.api.scaledjob.model import ScaledJob
from jobtide.api.scaledjob.parse import check_scaled_job
from jobtide.api.triggers import TriggerSpec
from jobtide.manifests.fields import Checker
from jobtide.manifests.placeholders import has_placeholder
from jobtide.manifests.problems import Problem, SpecError
from jobtide.manifests.values import Manifest, mapping_at
from jobtide.tools.migrate.change import Change
from jobtide.tools.migrate.edits import Remove
from jobtide.tools.migrate.grants import authentication_grants, trigger_grants
from jobtide.tools.migrate.strategy import convert_strategy
from jobtide.tools.migrate.v1 import convert_v1
from jobtide.tools.validate.structure import StructureCheck
from jobtide.triggers.check import check_trigger

_SET_BY_SERVER = (
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "selfLink",
    "managedFields",
)
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def convert_authentication(change: Change) -> None:
    """Raises SpecError if jobtide could not use it."""
    check = Checker()
    spec = check.convert(change.manifest.get("spec"), AuthenticationSpec, "spec")
    errors = change.certain(check.errors or StructureCheck(change.manifest).errors)
    if spec is None or errors:
        raise SpecError(errors or check.errors)
    _convert_common(change)
    change.grants = list(authentication_grants(spec))
    if change.document.kind.startswith("Cluster"):
        change.tell("kind", "keep the old object too while any of KEDA's ScaledObjects uses it")
        if spec.secret_target_ref or spec.config_map_target_ref:
            message = (
                "its Secrets and ConfigMaps are read from jobtide's namespace, not KEDA's; copy"
                " them there, or set clusterObjectNamespace in the operator's policy"
            )
            change.tell("spec", message, "warning")


def convert_scaled_job(change: Change) -> None:
    """Raises SpecError if jobtide could not run it."""
    manifest = change.manifest | {"apiVersion": KEDA.api_version, "kind": "ScaledJob"}
    if errors := change.certain(StructureCheck(manifest).errors):
        raise SpecError(errors)
    old = _parse(change, manifest)
    is_v1 = change.document.group == KEDA_V1
    if is_v1:
        convert_v1(change, old)
    _convert_common(change)
    _convert_rollout(change, old)
    new = _parse(change, change.manifest)
    checks = [_check_trigger(change, trigger) for trigger in new.triggers]
    if errors := [problem for errors, _ in checks for problem in errors]:
        raise SpecError(errors)
    for problem in change.certain((*new.warnings, *(p for _, found in checks for p in found))):
        change.tell(problem.field, problem.message, "warning")
    change.triggers = [trigger for trigger in new.triggers if not has_placeholder(trigger.type)]
    change.grants = [need for trigger in new.triggers for need in trigger_grants(trigger)]
    convert_strategy(change, old.scaling.strategy, new)
    if not is_v1:
        _tell_differences(change, new)


def _parse(change: Change, manifest: Manifest) -> ScaledJob:
    """A field that holds a placeholder, and can hold no text, reads as unset."""
    check, spec = Checker(), manifest.get("spec")
    if change.has_patched_scaling and isinstance(spec, dict) and not spec.get("triggers"):
        # A base may leave its triggers to the overlays.
        whole = _parse(change, manifest | {"spec": spec | {"triggers": [{"type": "any"}]}})
        return replace(whole, triggers=())
    scaled_job = check_scaled_job(manifest, check)
    if scaled_job is None or change.certain(check.errors):
        raise SpecError(change.certain(check.errors) or check.errors)
    # A warning may be about the very setting that reads as unset.
    return replace(scaled_job, warnings=()) if check.errors else scaled_job


def _check_trigger(
    change: Change, trigger: TriggerSpec
) -> tuple[list[Problem], tuple[Problem, ...]]:
    """Settings are judged together, so they cannot be while some are still to come."""
    errors, warnings = check_trigger(trigger)
    if change.has_patched_scaling or any(map(has_placeholder, trigger.metadata.values())):
        errors = tuple(p for p in errors if p.field == f"{trigger.field}.type")
    return change.certain(errors), warnings


def _convert_common(change: Change) -> None:
    change.put("apiVersion", JOBTIDE.api_version)
    _forget_server_state(change)
    for path, problem in StructureCheck(change.manifest).unknown.items():
        change.edit(Remove(path))
        why = f"KEDA ignored it, and jobtide.sh would refuse it ({problem.message})"
        change.tell(problem.field, f"taken out: {why}", "warning")


def _forget_server_state(change: Change) -> None:
    """A new object cannot be created with the identity of the old one."""
    metadata = mapping_at(change.manifest, "metadata")
    if not {"uid", "resourceVersion"} & metadata.keys():
        return
    paths: list[tuple[str, ...]] = [("metadata", key) for key in _SET_BY_SERVER if key in metadata]
    if metadata.get("finalizers") == [KEDA_FINALIZER]:
        paths.append(("metadata", "finalizers"))
    annotations = mapping_at(metadata, "annotations")
    if _LAST_APPLIED in annotations:
        is_alone = len(annotations) == 1
        paths.append(("metadata", "annotations", *(() if is_alone else (_LAST_APPLIED,))))
    if "status" in change.manifest:
        paths.append(("status",))
    for path in paths:
        change.edit(Remove(path, keep_as_comment=False))
    names = ", ".join(path[-1] for path in paths)
    change.tell("metadata", f"dropped what the cluster had recorded of the old object: {names}")


def _convert_rollout(change: Change, old: ScaledJob) -> None:
    """Only under `keda.sh` does a `propagationPolicy` ask for an immediate rollout."""
    written = map(change.value, ("spec.rollout.strategy", "spec.rolloutStrategy"))
    if any(written):
        return
    if has_placeholder(change.value("spec.rollout.propagationPolicy")):
        old = replace(old, rollout="immediate")
    if old.rollout == _parse(change, change.manifest).rollout:
        return
    # The policy may be in the annotation alone.
    has_mapping = isinstance(change.manifest["spec"].get("rollout"), dict)
    field = "spec.rollout.strategy" if has_mapping else "spec.rolloutStrategy"
    change.put(field, "immediate", "implied by propagationPolicy")
    change.tell(
        field,
        "set to immediate, which a propagationPolicy with no strategy means under keda.sh; to let"
        " running Jobs finish when jobTargetRef changes, set gradual",
    )


def _tell_differences(change: Change, new: ScaledJob) -> None:
    if new.rollout_source == "default":
        change.tell(
            "spec.rollout",
            "a change of jobTargetRef lets running Jobs finish; to end them as KEDA did, set"
            " rollout.strategy to immediate",
        )
    if len(new.triggers) > 1 and new.scaling.calculation in ("max", "min"):
        change.tell(
            "spec.triggers",
            f"{new.scaling.calculation} now compares the Jobs that each trigger needs, not counts",
        )
    if new.paused:
        message = "the new object is paused too; remove this from it when it should take over"
        change.tell(f"metadata.annotations.{PAUSED_ANNOTATION}", message, "warning")
