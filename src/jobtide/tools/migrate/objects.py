"""Decide how one ScaledJob or authentication object changes."""

from __future__ import annotations

from msgspec.structs import replace

from jobtide.api.authentication import AuthenticationSpec
from jobtide.api.groups import KEDA, KEDA_V1, PAUSED_ANNOTATION
from jobtide.api.scaledjob.model import ScaledJob
from jobtide.api.scaledjob.parse import check_scaled_job
from jobtide.manifests.fields import Checker
from jobtide.manifests.placeholders import has_placeholder
from jobtide.manifests.problems import SpecError
from jobtide.tools.migrate.change import Change
from jobtide.tools.migrate.common import accept_triggers, convert_common, parse, require_shape
from jobtide.tools.migrate.grants import authentication_grants
from jobtide.tools.migrate.strategy import convert_strategy
from jobtide.tools.migrate.v1 import convert_v1_job
from jobtide.tools.validate.structure import StructureCheck


def convert_authentication(change: Change) -> None:
    """Raises SpecError if jobtide could not use it."""
    check = Checker()
    spec = check.convert(change.manifest.get("spec"), AuthenticationSpec, "spec")
    errors = change.certain(check.errors or StructureCheck(change.manifest).errors)
    if spec is None or errors:
        raise SpecError(errors or check.errors)
    convert_common(change)
    change.grants = list(authentication_grants(spec))
    if change.document.kind.startswith("Cluster"):
        change.tell("kind", "keep the old object too while anything under KEDA uses it")
        if spec.secret_target_ref or spec.config_map_target_ref:
            message = (
                "its Secrets and ConfigMaps are read from jobtide's namespace, not KEDA's; copy"
                " them there, or set clusterObjectNamespace in the operator's policy"
            )
            change.tell("spec", message, "warning")


def convert_scaled_job(change: Change) -> None:
    """Raises SpecError if jobtide could not run it."""
    manifest = change.manifest | {"apiVersion": KEDA.api_version, "kind": "ScaledJob"}
    require_shape(change, manifest)
    old = parse(change, manifest, check_scaled_job)
    is_v1 = change.document.group == KEDA_V1
    if is_v1:
        convert_v1_job(change, old)
    convert_common(change)
    _convert_rollout(change, old)
    new = parse(change, change.manifest, check_scaled_job)
    accept_triggers(change, new.triggers, new.warnings)
    convert_strategy(change, old.scaling.strategy, new)
    if not is_v1:
        _tell_differences(change, new)


def _convert_rollout(change: Change, old: ScaledJob) -> None:
    """Only under `keda.sh` does a `propagationPolicy` ask for an immediate rollout."""
    written = map(change.value, ("spec.rollout.strategy", "spec.rolloutStrategy"))
    if any(written):
        return
    if has_placeholder(change.value("spec.rollout.propagationPolicy")):
        old = replace(old, rollout="immediate")
    if old.rollout == parse(change, change.manifest, check_scaled_job).rollout:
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
