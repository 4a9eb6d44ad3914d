"""A ScaledObject's `spec` as it is written. The CRDs and the JSON Schema come from these types."""

from typing import Annotated, Literal

from msgspec import Meta

from jobtide.api.common import CommonTriggerFields, Count, Positive
from jobtide.manifests.shapes import Fields, doc

MetricType = Literal["AverageValue", "Value"]
FallbackBehavior = Literal[
    "static",
    "currentReplicas",
    "currentReplicasIfHigher",
    "currentReplicasIfLower",
    "scalingModifiers",
]


class MetricTriggerFields(CommonTriggerFields, frozen=True, kw_only=True):
    metric_type: Annotated[
        Literal["AverageValue", "Value", "Utilization"] | None,
        doc(
            "AverageValue, the default, shares the count among the replicas. Value compares it"
            " with the target as it is, and is the default for splunk-observability. cpu and memory"
            " need Utilization or AverageValue."
        ),
    ] = None
    use_cached_metrics: Annotated[
        bool, doc("Give the HPA the last reading, and not a fresh one each time that it asks.")
    ] = False


class TargetFields(Fields, frozen=True, kw_only=True):
    name: Annotated[str, Meta(min_length=1), doc("Its name, in the same namespace.")]
    api_version: Annotated[str, doc("Default: apps/v1.")] = "apps/v1"
    kind: Annotated[str, doc("Any kind with a scale subresource. Default: Deployment.")] = (
        "Deployment"
    )
    env_source_container_name: Annotated[
        str, doc("The container whose environment …FromEnv keys read. Default: the first.")
    ] = ""


class Fallback(Fields, frozen=True, kw_only=True):
    failure_threshold: Annotated[Count, doc("Fall back after more failures in a row than this.")]
    replicas: Annotated[Count, doc("The replicas that a failing trigger then asks for.")]
    behavior: Annotated[
        FallbackBehavior,
        doc(
            "Whether it asks for replicas (static, the default), the current count, the higher or"
            " the lower of the two, or is nil in the formula."
        ),
    ] = "static"


class ScalingPolicy(Fields, frozen=True, kw_only=True):
    type: Annotated[Literal["Pods", "Percent"], doc("What value counts.")]
    value: Annotated[Positive, doc("The largest change in one period.")]
    period_seconds: Annotated[int, Meta(ge=1, le=1800), doc("The length of the period.")]


class ScalingRules(Fields, frozen=True, kw_only=True, omit_defaults=True):
    stabilization_window_seconds: Annotated[
        Annotated[int, Meta(ge=0, le=3600)] | None,
        doc("Make only a change that has been called for this long. Default: 0 up, 300 down."),
    ] = None
    select_policy: Annotated[
        Literal["Max", "Min", "Disabled"] | None,
        doc("Follow the policy that allows the most change (the default), the least, or none."),
    ] = None
    policies: Annotated[tuple[ScalingPolicy, ...], doc("Limits on the pace of change.")] = ()
    tolerance: Annotated[
        float | str | None, doc("Ignore a change up to this fraction, such as 0.05.")
    ] = None


class Behavior(Fields, frozen=True, kw_only=True, omit_defaults=True):
    scale_up: Annotated[ScalingRules | None, doc("For a rising count.")] = None
    scale_down: Annotated[ScalingRules | None, doc("For a falling count.")] = None


class HpaFields(Fields, frozen=True, kw_only=True):
    name: Annotated[
        str, doc("The HPA's name. Default: keda-hpa-NAME, or jobtide-hpa-NAME under jobtide.sh.")
    ] = ""
    behavior: Annotated[Behavior | None, doc("The pace of scaling, as on an HPA.")] = None


class ModifierFields(Fields, frozen=True, kw_only=True):
    formula: Annotated[str, doc("Combines the counts of the named triggers into one.")] = ""
    target: Annotated[str, doc("How much of the result one replica takes.")] = ""
    activation_target: Annotated[str, doc("Active while the result is above this. Default: 0.")] = (
        ""
    )
    metric_type: Annotated[MetricType | None, doc("As on a trigger. Default: AverageValue.")] = None


class AdvancedOptionFields(Fields, frozen=True, kw_only=True):
    busy_timeout: Annotated[
        int | str | None, doc("A pod that is busy for longer loses its protection. Default: 24h.")
    ] = None


class AdvancedFields(AdvancedOptionFields, frozen=True, kw_only=True):
    restore_to_original_replica_count: Annotated[
        bool, doc("When the ScaledObject is deleted, set the count that the target had at first.")
    ] = False
    horizontal_pod_autoscaler_config: Annotated[
        HpaFields | None, doc("The HPA, and the pace of scaling with or without one.")
    ] = None
    scaling_modifiers: Annotated[
        ModifierFields | None, doc("Scale on a formula, and not on each trigger's own target.")
    ] = None


class ScaledObjectOptionFields(Fields, frozen=True, kw_only=True):
    """What the annotation `jobtide.sh/options` may hold. It outranks `spec`."""

    advanced: Annotated[AdvancedOptionFields | None, doc("Settings that few need.")] = None


class ScaledObjectFields(Fields, frozen=True, kw_only=True):
    """Which workload to scale, and the backlog that decides how far."""

    scale_target_ref: Annotated[TargetFields, doc("The workload to scale.")]
    triggers: Annotated[
        tuple[MetricTriggerFields, ...],
        Meta(min_length=1, max_length=100),
        doc("What to scale on. The one that asks for the most replicas decides."),
    ]
    polling_interval: Annotated[
        Positive | None,
        doc(
            "Seconds between reads of the triggers. Default: 15 under jobtide.sh, and 30 under"
            " keda.sh, where the HPA also reads them."
        ),
    ] = None
    cooldown_period: Annotated[
        Count, doc("Seconds with no active trigger before the step to zero or the idle count.")
    ] = 300
    initial_cooldown_period: Annotated[
        Count, doc("The same, counted from creation, while no trigger has ever been active.")
    ] = 0
    min_replica_count: Annotated[Count | None, doc("The fewest replicas. Default: 0.")] = None
    max_replica_count: Annotated[Positive, doc("The most replicas.")] = 100
    idle_replica_count: Annotated[
        Count | None, doc("The replicas while no trigger is active. It is below the minimum.")
    ] = None
    fallback: Annotated[Fallback | None, doc("What to do while a trigger keeps failing.")] = None
    advanced: Annotated[AdvancedFields | None, doc("Settings that few need.")] = None
