"""One ScaledJob with its queue, and all that its owners have ever asked for."""

import json
from dataclasses import dataclass, replace

from jobtide.api.groups import OPTIONS_ANNOTATION, PAUSED_ANNOTATION, RETRY_ANNOTATION
from tests.fault_simulation.virtual_time import elapsed
from tests.support import manifests
from tests.support.cron import once

POOL = "gpus"
WINDOW_S = 120
_EACH_WINDOW = "*/2 * * * *"


@dataclass(frozen=True)
class Wish:
    """What one version of the ScaledJob asks for."""

    image: str = "good-0"
    maximum: int = 4
    spares: int = 0
    paused: bool = False
    retries: int = 0
    deploys: int = 0
    """How often the image has changed."""
    at: float = 0
    version: int = 0


class Team:
    def __init__(self, world, name, queue, *, rollout, weight=0, per_window=0, **spec):
        """With a `weight` it is in the pool. With `per_window` its trigger is a cron window."""
        self._world, self.name, self.queue = world, name, queue
        self.canary, self.proven_after_s = rollout["strategy"] == "canary", rollout["seconds"]
        self.weight, self.per_window = weight, per_window
        options = {"rollout": {"strategy": rollout["strategy"]}}
        if self.canary:
            options["rollout"]["provenAfter"] = f"{self.proven_after_s}s"
        if weight:
            options["pool"] = {"name": POOL, "weight": weight}
        if world.group == "keda.sh":
            options = {"metadata": {"annotations": {OPTIONS_ANNOTATION: json.dumps(options)}}}
        trigger = manifests.redis_trigger(list_name=name)
        if per_window:
            trigger = once(_EACH_WINDOW, _EACH_WINDOW, per_window)
        wish, world.queues[name] = Wish(), queue
        spec |= options | {"maxReplicaCount": wish.maximum, "minReplicaCount": wish.spares}
        self.scaled_job = world.create(
            manifests.scaled_job(trigger, name=name, group=world.group, image=wish.image, **spec)
        )
        self.wishes = [wish]

    @property
    def wish(self):
        return self.wishes[-1]

    def ask(self, **changes):
        wish = replace(self.wish, **changes)
        self._world.deploy(
            self.scaled_job,
            wish.image,
            maxReplicaCount=wish.maximum,
            minReplicaCount=min(wish.spares, wish.maximum),
            annotations={
                PAUSED_ANNOTATION: "true" if wish.paused else None,
                RETRY_ANNOTATION: str(wish.retries) if wish.retries else None,
            },
        )
        deploys = wish.deploys + (wish.image != self.wish.image)
        version = self._world.store.version
        self.wishes.append(replace(wish, deploys=deploys, at=elapsed(), version=version))

    def known_to(self, link):
        """The last wish that has reached this operator."""
        return [wish for wish in self.wishes if wish.version <= link.reached["scaledjobs"]][-1]


def in_force(history, since):
    """Of entries that each last from their `at` until the next, those from `since` until now."""
    first = max((place for place, each in enumerate(history) if each.at <= since), default=0)
    return history[first:]
