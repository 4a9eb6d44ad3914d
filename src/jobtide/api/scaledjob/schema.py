"""A ScaledJob's `spec` as it is written. The CRDs and the JSON Schema come from these types."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from jobtide.api.common import CommonTriggerFields, Count, Positive
from jobtide.api.groups import Strategy
from jobtide.api.scaledjob.model import Calculation, Propagation
from jobtide.manifests.shapes import Fields, doc

RolloutName = Literal["immediate", "gradual", "canary", "default"]


class TriggerFields(CommonTriggerFields, frozen=True, kw_only=True):
    use_cached_metrics: Annotated[bool, doc("Has no effect on a ScaledJob.")] = False
    metric_type: Annotated[str, doc("Only for a ScaledObject; refused here.")] = ""


class RolloutFields(Fields, frozen=True, kw_only=True):
    strategy: Annotated[
        RolloutName | None,
        doc(
            "On a change of jobTargetRef, gradual lets running Jobs finish, and immediate (or"
            " default) ends them. canary is gradual, and tries the new template in one Job at a"
            " time until it is proven. If unset: gradual, but under keda.sh the operator's"
            " --default-rollout, or else immediate if propagationPolicy is set."
        ),
    ] = None
    propagation_policy: Annotated[
        Propagation | None, doc("How an immediate rollout deletes Jobs. Default: background.")
    ] = None
    proven_after: Annotated[
        int | str | None,
        doc("Under canary: how long a Job must run with its work to prove it. Default: 60s."),
    ] = None


class PoolFields(Fields, frozen=True, kw_only=True):
    name: Annotated[str, Meta(min_length=1), doc("The JobPool's name.")]
    weight: Annotated[
        int, Meta(ge=1, le=100), doc("This ScaledJob's share, beside the other members' weights.")
    ] = 1


class StrategyFields(Fields, frozen=True, kw_only=True):
    strategy: Annotated[
        Strategy | None,
        doc("How a count becomes Jobs. Default: exact under jobtide.sh, default under keda.sh."),
    ] = None
    multiple_scalers_calculation: Annotated[
        Calculation | None, doc("How several triggers combine. Default: max.")
    ] = None
    custom_scaling_queue_length_deduction: Annotated[
        int | None, doc("Under custom: Jobs to take off the demand.")
    ] = None
    custom_scaling_running_job_percentage: Annotated[
        str | float | None, doc("Under custom: the fraction of running Jobs to take off.")
    ] = None
    pending_pod_conditions: Annotated[
        tuple[str, ...] | None, doc("A pod is pending until all these conditions are true.")
    ] = None
    startup_grace: Annotated[
        int | str | None,
        doc("Under exact: how long a running pod may take to pick up work. Default: 30s."),
    ] = None
    start_deadline: Annotated[
        int | str | None, doc("Replace a Job that has not started after this long, such as 10m.")
    ] = None
    backoff: Annotated[
        bool | None, doc("Slow down while Jobs keep failing. Default: on under exact only.")
    ] = None
    min_replica_mode: Annotated[
        Literal["spare", "floor"] | None,
        doc("minReplicaCount is spare workers on top of demand (the default), or a floor."),
    ] = None


class OptionFields(Fields, frozen=True, kw_only=True):
    """What the annotation `jobtide.sh/options` may hold. It outranks `spec`."""

    rollout: Annotated[RolloutFields | None, doc("What a new template does to Jobs.")] = None
    scaling_strategy: Annotated[StrategyFields | None, doc("How Jobs are counted.")] = None
    pool: Annotated[PoolFields | None, doc("A JobPool whose maximum the Jobs count toward.")] = None


class VersionFields(OptionFields, frozen=True, kw_only=True):
    """The part of `spec` that a rollout depends on."""

    job_target_ref: Annotated[dict[str, Any], doc("A batch/v1 JobSpec, passed on whole.")]
    rollout_strategy: Annotated[
        RolloutName | None, doc("The old spelling of rollout.strategy, which it outranks.")
    ] = None


class SpecFields(VersionFields, frozen=True, kw_only=True):
    """Which Job to run, and the backlog that decides how many."""

    triggers: Annotated[
        tuple[TriggerFields, ...], Meta(min_length=1, max_length=100), doc("The backlogs to read.")
    ]
    polling_interval: Annotated[Positive, doc("Seconds between reads of the triggers.")] = 30
    min_replica_count: Annotated[Count, doc("Jobs to keep running with no backlog.")] = 0
    max_replica_count: Annotated[
        Positive | None, doc("The most Jobs at once, terminating ones included. Default: 100.")
    ] = None
    successful_jobs_history_limit: Annotated[Count, doc("Completed Jobs to keep.")] = 100
    failed_jobs_history_limit: Annotated[Count, doc("Failed Jobs to keep.")] = 100
    env_source_container_name: Annotated[
        str, doc("The container whose environment …FromEnv keys read. Default: the first.")
    ] = ""
