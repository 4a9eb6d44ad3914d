"""A checked ScaledObject, with every default filled in."""

from __future__ import annotations

from collections.abc import Mapping

import msgspec

from jobtide.api.groups import KEDA, RETRY_ANNOTATION
from jobtide.api.ref import Ref
from jobtide.api.scaledobject.formula import Formula
from jobtide.api.scaledobject.schema import Behavior, Fallback, MetricType
from jobtide.api.triggers import TriggerSpec
from jobtide.manifests.problems import Problem

WORKLOAD_KINDS = ("Deployment", "StatefulSet")
"""Those of `apps`, whose pods are made from `spec.template` as it is written."""


class Target(msgspec.Struct, frozen=True, gc=False):
    api_version: str
    kind: str
    name: str

    @property
    def key(self) -> tuple[str, str, str]:
        """Equal for two references to one workload, whatever version each names."""
        return self.api_version.rpartition("/")[0], self.kind, self.name

    @property
    def is_built_in(self) -> bool:
        return self.key[0] == "apps" and self.kind in WORKLOAD_KINDS

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


def target_named(api_version: str, kind: str, name: str) -> Target:
    """Kubernetes' clients also know a kind by its name in lower case."""
    usual = next((each for each in WORKLOAD_KINDS if each.lower() == kind), kind)
    return Target(api_version or "apps/v1", usual or "Deployment", name)


class ExternalTrigger(msgspec.Struct, frozen=True):
    """Any but `cpu` and `memory`, so one that jobtide reads."""

    spec: TriggerSpec
    metric_type: MetricType = "AverageValue"
    cached: bool = False


class ResourceTrigger(msgspec.Struct, frozen=True, kw_only=True):
    """`cpu` or `memory`, which an HPA reads."""

    spec: TriggerSpec
    container: str = ""
    utilization: int | None = None
    average: str = ""
    """A quantity, if there is no `utilization`."""


class Modifiers(msgspec.Struct, frozen=True):
    formula: Formula
    target: float
    activation: float = 0
    metric_type: MetricType = "AverageValue"


class Pause(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    whole: bool = False
    """The triggers set no count, and there is no HPA."""
    replicas: int | None = None
    """The count to keep during a whole pause."""
    scale_in: bool = False
    scale_out: bool = False

    @property
    def leaves_count(self) -> bool:
        """Whether jobtide sets no count at all."""
        return self.whole and self.replicas is None

    def __bool__(self) -> bool:
        return self.whole or self.scale_in or self.scale_out


class ScaledObject(msgspec.Struct, frozen=True, kw_only=True):
    ref: Ref
    uid: str = ""
    generation: int = 1
    labels: Mapping[str, str] = {}
    annotations: Mapping[str, str] = {}
    target: Target
    env_container: str = ""
    external: tuple[ExternalTrigger, ...] = ()
    resources: tuple[ResourceTrigger, ...] = ()
    modifiers: Modifiers | None = None
    fallback: Fallback | None = None
    min_replicas: int = 0
    max_replicas: int = 100
    idle_replicas: int | None = None
    polling_interval_s: float = 30
    cooldown_s: float = 300
    initial_cooldown_s: float = 0
    busy_timeout_s: float = 24 * 3600
    behavior: Behavior = Behavior()
    pause: Pause = Pause()
    force_active: bool = False
    restore: bool = False
    hpa_name: str = ""
    takes_over_hpa: bool = False
    warnings: tuple[Problem, ...] = ()
    notes: tuple[Problem, ...] = ()
    """On settings that do nothing, and no harm."""

    @property
    def like_keda(self) -> bool:
        """Whether an HPA turns the triggers' counts into replicas. Otherwise jobtide does."""
        return self.ref.group == KEDA.name

    @property
    def retry(self) -> str:
        """A new value ends every wait that a failure or another writer has caused."""
        return self.annotations.get(RETRY_ANNOTATION, "")

    @property
    def has_hpa(self) -> bool:
        return (self.like_keda or bool(self.resources)) and not self.pause.whole

    @property
    def triggers(self) -> tuple[TriggerSpec, ...]:
        """All of them, in the order written."""
        specs = [each.spec for each in self.external] + [each.spec for each in self.resources]
        return tuple(sorted(specs, key=lambda spec: spec.index))

    @property
    def least_active(self) -> int:
        """The fewest replicas while a trigger is active."""
        return max(self.min_replicas, 1)

    @property
    def rest_replicas(self) -> int | None:
        """The count once the cooldown is over. None if the minimum always holds."""
        if self.idle_replicas is not None:
            return self.idle_replicas
        return None if self.min_replicas else 0
