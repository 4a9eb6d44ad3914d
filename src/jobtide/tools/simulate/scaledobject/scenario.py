"""What is simulated: a manifest's ScaledObject, with workers and a load that suit it."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from jobtide.api.scaledobject.model import Pause, ScaledObject
from jobtide.api.scaledobject.parse import parse_scaled_object
from jobtide.manifests.problems import InputError, Problem, SpecError
from jobtide.manifests.values import Manifest
from jobtide.tools.simulate.choices import Choices
from jobtide.tools.simulate.gauges import gauge_of
from jobtide.tools.simulate.queue import Gauge
from jobtide.tools.simulate.traffic import Workers
from jobtide.triggers.catalog import find
from jobtide.triggers.usage import Usage, with_defaults

# Every pass looks at every pod.
_MOST_PODS = 2000


class Scenario(msgspec.Struct, frozen=True, kw_only=True):
    scaled_object: ScaledObject
    """`gauge` stands for its first trigger. Any others are a formula's, and count nothing."""
    gauge: Gauge
    workers: Workers
    grace_s: float
    arrivals: Sequence[float]
    seed: int = 0
    left_out: tuple[str, ...] = ()
    """The other triggers of the manifest."""

    @property
    def first_replicas(self) -> int:
        """The count with no work."""
        rest = self.scaled_object.rest_replicas
        return self.scaled_object.min_replicas if rest is None else rest


def scenario_of(manifest: Manifest, choices: Choices, grace_s: float) -> Scenario:
    """Raises SpecError and InputError."""
    written = parse_scaled_object(manifest)
    if not written.external:
        why = "cpu and memory count no messages; add a trigger for a queue"
        raise SpecError([Problem("spec.triggers", why)])
    maximum = choices.maximum or written.max_replicas
    if maximum < written.min_replicas:
        raise InputError(
            f"--max: {maximum} is below minReplicaCount; use {written.min_replicas} or more"
        )
    if maximum > _MOST_PODS:
        raise InputError(
            f"a maximum of {maximum:,} pods is above the limit; use --max {_MOST_PODS}"
        )
    spec = choices.trigger_among([trigger.spec for trigger in written.external])
    filled = with_defaults(find(spec, local=True).settings_type, spec, Usage().counts_held)
    gauge, modifiers = gauge_of(filled, choices.evidence), written.modifiers
    external = sorted(written.external, key=lambda trigger: trigger.spec is not spec)
    if modifiers:
        modifiers = replace(modifiers, target=choices.target or modifiers.target)
        gauge = replace(gauge, target=modifiers.target)
    scaled_object = replace(
        written,
        # The gauge carries both settings.
        external=tuple(
            replace(trigger, spec=replace(trigger.spec, includes_held=None, stale_s=None))
            for trigger in (external if modifiers else external[:1])
        ),
        resources=(),
        modifiers=modifiers,
        max_replicas=maximum,
        polling_interval_s=choices.poll_s or written.polling_interval_s,
        pause=Pause(),
        force_active=False,
    )
    return Scenario(
        scaled_object=scaled_object,
        gauge=choices.gauge_from(gauge),
        workers=replace(choices.workers_for(gauge, 1), loops=True, blocks=True),
        grace_s=grace_s,
        arrivals=choices.arrivals(maximum),
        seed=choices.seed,
        left_out=tuple([each.label for each in written.triggers if each is not spec]),
    )
