"""A checked ScaledJob, with every default filled in."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

import msgspec

from jobtide.api.groups import Group, RolloutStrategy, Strategy
from jobtide.api.ref import Ref
from jobtide.api.triggers import Owner, TriggerSpec, owner_of
from jobtide.manifests.problems import Problem
from jobtide.manifests.values import Manifest

Calculation = Literal["max", "min", "avg", "sum"]
Propagation = Literal["background", "foreground"]
RolloutSource = Literal["annotation", "spec", "flag", "policy", "default"]
"""What chose the rollout. `policy` is a `propagationPolicy` with no strategy."""


class Scaling(msgspec.Struct, frozen=True, kw_only=True):
    strategy: Strategy = "exact"
    calculation: Calculation = "max"
    min_replicas: int = 0
    max_replicas: int = 100
    max_is_set: bool = True
    min_is_floor: bool = False
    polling_interval_s: float = 30
    deduction: int = 0
    running_fraction: float = 0.0
    pending_conditions: tuple[str, ...] = ()
    startup_grace_s: float = 30
    start_deadline_s: float | None = None
    backoff: bool = True


class PoolRef(msgspec.Struct, frozen=True, gc=False):
    name: str
    weight: int = 1


class Version(msgspec.Struct, frozen=True, gc=False):
    """What a rollout depends on, as one edit of a ScaledJob left it."""

    generation: int
    revision: str
    rollout: RolloutStrategy
    rollout_source: RolloutSource


class ScaledJob(msgspec.Struct, frozen=True, kw_only=True):
    ref: Ref
    group: Group
    uid: str = ""
    generation: int = 1
    labels: Mapping[str, str] = {}
    annotations: Mapping[str, str] = {}
    paused: bool = False
    job_spec_json: bytes = b"{}"
    """`jobTargetRef` as written. Bytes, because a fleet of decoded templates is large."""
    revision: str = ""
    env_container: str = ""
    triggers: tuple[TriggerSpec, ...] = ()
    scaling: Scaling = msgspec.field(default_factory=Scaling)
    rollout: RolloutStrategy = "gradual"
    rollout_source: RolloutSource = "default"
    propagation: Propagation = "background"
    proven_after_s: float = 60
    retry: str = ""
    """Each new value asks for another try at whatever was slowed or given up."""
    pool: PoolRef | None = None
    keep_succeeded: int = 100
    keep_failed: int = 100
    warnings: tuple[Problem, ...] = ()

    @property
    def version(self) -> Version:
        return Version(self.generation, self.revision, self.rollout, self.rollout_source)

    @property
    def once_per_window(self) -> bool:
        """Either every trigger has it or none does."""
        return bool(self.triggers) and self.triggers[0].once_per_window

    @property
    def needs_record(self) -> bool:
        """Whether something must outlast a restart that its Jobs cannot tell."""
        return self.rollout == "canary" or self.once_per_window

    def as_owner(self) -> Owner:
        return owner_of(self.ref, self.job_spec()["template"], self.env_container)

    def job_spec(self) -> Manifest:
        """A fresh copy of `jobTargetRef`, which the caller may change."""
        spec: Manifest = msgspec.json.decode(self.job_spec_json)
        return spec

    def container(self, name: str = "") -> Manifest | None:
        """The named container; by default the worker: `envSourceContainerName`, else the first."""
        name = name or self.env_container
        containers = self.job_spec()["template"]["spec"]["containers"]
        return next((c for c in containers if not name or c.get("name") == name), None)
