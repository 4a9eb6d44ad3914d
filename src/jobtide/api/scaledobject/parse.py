"""Turn a ScaledObject manifest into a checked `ScaledObject`, or name everything wrong with it."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from jobtide.api.common import (
    MAX_NAME_LENGTH,
    check_group,
    check_metadata,
    check_options,
    check_seconds,
    is_paused,
    is_set,
)
from jobtide.api.groups import KEDA
from jobtide.api.options import OPTIONS_FIELD
from jobtide.api.quantities import parse_quantity
from jobtide.api.ref import Ref
from jobtide.api.scaledobject import names
from jobtide.api.scaledobject.formula import Formula, FormulaError, parse_formula
from jobtide.api.scaledobject.model import (
    ExternalTrigger,
    Modifiers,
    Pause,
    ScaledObject,
    target_named,
)
from jobtide.api.scaledobject.schema import (
    AdvancedFields,
    Behavior,
    HpaFields,
    ModifierFields,
    ScaledObjectFields,
    ScaledObjectOptionFields,
)
from jobtide.api.scaledobject.triggers import check_metric_triggers
from jobtide.manifests.fields import REQUIRED, Checker, shown
from jobtide.manifests.problems import Problem
from jobtide.manifests.values import Manifest

_HPA = "spec.advanced.horizontalPodAutoscalerConfig"
_MODIFIERS = "spec.advanced.scalingModifiers"
_NAME = r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?"
_NUMBER = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"
_COUNTS = ("spec.minReplicaCount", "spec.maxReplicaCount", "spec.idleReplicaCount")
_BEHAVIOR = Behavior()
_PAUSE = Pause()


def parse_scaled_object(manifest: Manifest) -> ScaledObject:
    """Raises SpecError."""
    check = Checker()
    return check.accepted(check_scaled_object(manifest, check))


def check_scaled_object(manifest: Manifest, check: Checker) -> ScaledObject | None:
    """As much as can be made out. If `check` gained errors, it is fit only for further checks."""
    if not (group := check_group(manifest, check)):
        return None
    metadata = check_metadata(manifest.get("metadata"), check)
    annotations = metadata.annotations or {}
    spec = check.convert(manifest.get("spec"), ScaledObjectFields, "spec")
    options = check_options(annotations, ScaledObjectOptionFields, check)
    if spec is None:
        return None
    # Each of these reads as unset from here on, which must not be told as a second fault.
    unread, told = {problem.field for problem in check.errors}, len(check.errors)

    advanced, target = spec.advanced or AdvancedFields(), spec.scale_target_ref
    hpa = advanced.horizontal_pod_autoscaler_config or HpaFields()
    external, resources = check_metric_triggers(spec.triggers, check)
    formula = advanced.scaling_modifiers or ModifierFields()
    if formula.formula or formula.target:
        external = tuple(replace(t, spec=replace(t.spec, in_formula=True)) for t in external)
    timeout_s = check_seconds(advanced.busy_timeout, "spec.advanced.busyTimeout", check)
    if options.advanced and (timeout := options.advanced.busy_timeout) is not None:
        timeout_s = check_seconds(timeout, f"{OPTIONS_FIELD}.advanced.busyTimeout", check)
    scaled_object = ScaledObject(
        ref=Ref(group.name, "ScaledObject", metadata.namespace or "default", metadata.name),
        uid=metadata.uid or "",
        generation=metadata.generation or 1,
        labels=metadata.labels or {},
        annotations=metadata.passed_on(),
        target=target_named(target.api_version, target.kind, target.name),
        env_container=target.env_source_container_name,
        external=external,
        resources=resources,
        modifiers=_modifiers(formula, external, check),
        fallback=spec.fallback,
        min_replicas=spec.min_replica_count or 0,
        max_replicas=spec.max_replica_count,
        idle_replicas=spec.idle_replica_count,
        polling_interval_s=spec.polling_interval or (30 if group is KEDA else 15),
        cooldown_s=spec.cooldown_period,
        initial_cooldown_s=spec.initial_cooldown_period,
        busy_timeout_s=24 * 3600 if timeout_s is None else timeout_s,
        behavior=hpa.behavior or _BEHAVIOR,
        pause=check_pause(annotations, check),
        force_active=is_set(annotations, names.FORCE_ACTIVATION_ANNOTATION),
        restore=advanced.restore_to_original_replica_count,
        hpa_name=hpa.name or f"{'keda' if group is KEDA else 'jobtide'}-hpa-{metadata.name}",
        takes_over_hpa=annotations.get(names.TRANSFER_HPA_ANNOTATION) == "true",
    )
    _check_names(scaled_object, hpa, check)
    if unread.isdisjoint(_COUNTS):
        _check_counts(scaled_object, spec, check)
    _check_tolerances(scaled_object.behavior, check)
    _check_fallback(scaled_object, formula, check)
    check.errors[told:] = [each for each in check.errors[told:] if each.field not in unread]
    notes = tuple(_without_effect(scaled_object, manifest["spec"]))
    return replace(scaled_object, warnings=tuple(check.warnings), notes=notes)


def check_pause(annotations: Mapping[str, str], check: Checker) -> Pause:
    given, replicas = annotations.get(names.PAUSED_REPLICAS_ANNOTATION), None
    if given is not None and re.fullmatch(r"\+?[0-9]{1,9}", given):
        replicas = int(given)
    elif given is not None:
        field = f"metadata.annotations.{names.PAUSED_REPLICAS_ANNOTATION}"
        check.error(field, f'got {shown(given)}; use a whole number in quotes, such as "0"')
    pause = Pause(
        whole=given is not None or is_paused(annotations),
        replicas=replicas,
        scale_in=is_set(annotations, names.PAUSED_SCALE_IN_ANNOTATION),
        scale_out=is_set(annotations, names.PAUSED_SCALE_OUT_ANNOTATION),
    )
    return pause or _PAUSE


def _check_names(scaled_object: ScaledObject, written: HpaFields, check: Checker) -> None:
    target, hpa = scaled_object.target, scaled_object.hpa_name
    for key, text, pattern, example in (
        ("apiVersion", target.api_version, f"({_NAME}/)?{_NAME}", "apps/v1"),
        ("kind", target.kind, "[A-Za-z][A-Za-z0-9]{0,62}", "Deployment"),
        ("name", target.name, _NAME, "worker"),
    ):
        if not re.fullmatch(pattern, text):
            check.error(f"spec.scaleTargetRef.{key}", f"got {shown(text)}; use one like {example}")
    if not (scaled_object.like_keda or scaled_object.resources):
        return
    if len(hpa) > MAX_NAME_LENGTH or (written.name and not re.fullmatch(_NAME, hpa)):
        check.error(
            f"{_HPA}.name",
            f"the HPA would be named {shown(hpa)}; set a name of at most {MAX_NAME_LENGTH}"
            " lower-case letters, digits, dots and dashes",
        )


def _check_counts(scaled_object: ScaledObject, spec: ScaledObjectFields, check: Checker) -> None:
    low, high, idle = (
        scaled_object.min_replicas,
        scaled_object.max_replicas,
        spec.idle_replica_count,
    )
    if low > high:
        check.error("spec.minReplicaCount", f"is above the maximum of {high}; lower it")
    if idle is not None and idle >= (0 if spec.min_replica_count is None else max(low, 1)):
        check.error("spec.idleReplicaCount", "must be below minReplicaCount; lower or remove it")
    # KEDA lets this pass for a custom kind, which then keeps one replica.
    is_judged = scaled_object.target.is_built_in or not scaled_object.like_keda
    if is_judged and not (low or scaled_object.external):
        check.error(
            "spec.minReplicaCount",
            "cpu and memory cannot be measured with no pod; use 1 or more, or add another trigger",
        )


def _without_effect(scaled_object: ScaledObject, written: Manifest) -> Iterator[Problem]:
    if not scaled_object.like_keda or scaled_object.rest_replicas is not None:
        return
    if "pollingInterval" in written and not any(each.cached for each in scaled_object.external):
        why = "does not set the pace of scaling, since the HPA asks every 15 s; remove it"
        yield Problem("spec.pollingInterval", why)
    if "cooldownPeriod" in written:
        yield Problem(
            "spec.cooldownPeriod",
            "has no effect, since it delays only the step to zero or to idleReplicaCount; to slow"
            f" a scale-in, set {_HPA}.behavior.scaleDown.stabilizationWindowSeconds",
        )


def _check_tolerances(behavior: Behavior, check: Checker) -> None:
    for key, rules in (("scaleUp", behavior.scale_up), ("scaleDown", behavior.scale_down)):
        if rules and rules.tolerance is not None:
            try:
                is_valid = 0 <= parse_quantity(rules.tolerance) < math.inf
            except ValueError:
                is_valid = False
            if not is_valid:
                advice = f'got {shown(rules.tolerance)}; use a fraction such as "0.05"'
                check.error(f"{_HPA}.behavior.{key}.tolerance", advice)


def _check_fallback(scaled_object: ScaledObject, formula: ModifierFields, check: Checker) -> None:
    if not (fallback := scaled_object.fallback):
        return
    if not scaled_object.external:
        check.error("spec.fallback", "does not apply to cpu and memory; remove it")
    if fallback.behavior == "scalingModifiers" and not formula.formula:
        check.error("spec.fallback.behavior", f"needs a formula; set {_MODIFIERS}.formula")


def _modifiers(
    fields: ModifierFields, triggers: tuple[ExternalTrigger, ...], check: Checker
) -> Modifiers | None:
    if fields == ModifierFields():
        return None
    target = _number(fields.target, "target", check) if fields.target else None
    if not fields.target:
        check.error(f"{_MODIFIERS}.target", REQUIRED)
    elif target is not None and target < 0.001:
        check.error(f"{_MODIFIERS}.target", f"got {shown(fields.target)}; use 0.001 or more")
    activation = _number(fields.activation_target or "0", "activationTarget", check)
    formula = _formula(fields.formula, triggers, check)
    metric_type = fields.metric_type or "AverageValue"
    return Modifiers(formula, target or 1, activation or 0, metric_type) if formula else None


def _formula(text: str, triggers: tuple[ExternalTrigger, ...], check: Checker) -> Formula | None:
    if not text:
        fault = REQUIRED
    elif not triggers:
        fault = "cannot use cpu or memory; add a trigger"
    else:
        try:
            return parse_formula(text, [t.spec.name for t in triggers if t.spec.name])
        except FormulaError as error:
            fault = str(error)
    check.error(f"{_MODIFIERS}.formula", fault)
    return None


def _number(text: str, key: str, check: Checker) -> float | None:
    if len(text) <= 100 and re.fullmatch(_NUMBER, text) and math.isfinite(float(text)):
        return float(text)
    check.error(f"{_MODIFIERS}.{key}", f'got {shown(text)}; use a number such as "10"')
    return None
