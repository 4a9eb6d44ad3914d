"""The simulation can fail: take away one safeguard, and it finds the broken rule."""

import contextlib
import hashlib
import math
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from jobtide.api import common
from jobtide.runtime.tasks import Cancellation
from jobtide.scaledjob import template
from jobtide.scaledjob.kube.census import Census
from jobtide.scaledjob.kube.pods import PodObject
from jobtide.scaledjob.planner import canary, idle, jobs, lifecycle, stuck, withdrawal
from jobtide.scaledjob.planner.window_count import WindowCount
from jobtide.scaledjob.pools import seat
from jobtide.scaledjob.pools.member import Member
from tests.fault_simulation.safeguards import check_fails_without
from tests.fault_simulation.teams.scenario import play
from tests.fault_simulation.test_safeguards import returning


def always_open(*args, advance=canary.advance):
    return replace(advance(*args), is_open=True)


def without_the_trial(*args, recall=canary._recall):
    return recall(*args)[0], None


def as_if_it_took(tally, scaled_job, proven_at=canary.proven_at):
    return proven_at(replace(tally, took_at=0), scaled_job)


def withdrawing_too(**overlooked):
    def may_withdraw(job, scaled_job, may=withdrawal._may_withdraw):
        return may(replace(job, **overlooked), scaled_job)

    return withdrawal, "_may_withdraw", may_withdraw


def every_job(namespace, shown):
    return frozenset((namespace, job.name) for job in shown)


NEVER = property(lambda _: False, lambda *_: None)
ONE = {"teams": 1, "elects": False, "work": "takes", "strategy": "exact", "ttl": None}
ONE |= {"calm": False}
CANARY = ONE | {"rollout": "canary", "tells": "everything", "images": ["broken-1", "broken-2"]}
CANARY |= {"restartPolicy": "Never", "backoffLimit": 0, "history": 0}
GRADUAL = ONE | {"rollout": "gradual", "images": ["good-1", "good-2"]}
SPARES = GRADUAL | {"work": "blocks", "tells": "waiting", "checkpoints": True}
POOLED = GRADUAL | {"teams": 3}
WATCH = ["deploy_and_watch"]

SAFEGUARDS = {
    "a canary waits for the last one": (
        (canary, "advance", always_open),
        CANARY | {"only": WATCH, "images": ["good-1", "good-2"]},
        "one canary",
    ),
    "failures outlast a restart": (
        (canary, "_recall", without_the_trial),
        CANARY | {"only": [*WATCH, "restart_operator"]},
        "three canaries",
    ),
    "a canary does not expire uncounted": (
        (template, "_HELD_TTL_S", 0),
        CANARY | {"only": [*WATCH, "slow_queue"], "ttl": 0},
        "three canaries",
    ),
    "the proven template outlasts a restart": (
        (canary, "_recall", lambda *_: (None, None)),
        CANARY | {"only": ["restart_operator"]},
        "proven template",
    ),
    "a deploy calls off the plan": (
        (Cancellation, "requested", NEVER),
        GRADUAL | {"only": ["deploy", "slow_queue"]},
        "template",
    ),
    "a pause is obeyed": (
        (common, "PAUSED_ANNOTATION", "unheard-of"),
        GRADUAL | {"only": ["pause"]},
        "pause",
    ),
    "a proof needs a take": (
        (canary, "proven_at", as_if_it_took),
        CANARY | {"only": WATCH, "images": ["lazy"]},
        "proof",
    ),
    "a proof by time needs a fresh read": (
        (canary, "_is_borne_out", lambda *_: True),
        CANARY | {"only": ["deploy_and_look_away"], "provenAfter": 15},
        "proof",
    ),
    "a canary that does its work is proven": (
        (canary, "proven_at", lambda *_: math.inf),
        CANARY | {"only": ["push"], "strategy": "default", "pollingInterval": 30, "calm": True},
        "a good template was not proven",
    ),
    "an eviction fails no canary": (
        (PodObject, "disrupted", False),
        CANARY | {"only": ["deploy", "evict"], "images": ["good-1", "good-2"]},
        "blame",
    ),
    "a failed canary that holds work stays": (
        (stuck, "_any_at_work", lambda pods: False),
        CANARY | {"only": [*WATCH, "slow_queue"], "restartPolicy": "OnFailure", "backoffLimit": 3},
        "work",
    ),
    "a take changes the checkpoint": (
        (idle, "hashlib", SimpleNamespace(blake2b=lambda *_, **__: hashlib.blake2b())),
        SPARES | {"only": ["deploy"]},
        "work",
    ),
    "idle spares are replaced": (
        (lifecycle, "sort_out", lambda *_: ([], [])),
        SPARES | {"only": ["purge"], "calm": True},
        "outdated spares stay",
    ),
    "a Job that has a node is not withdrawn": (
        (jobs.Pod, "has_node", False),
        GRADUAL | {"only": ["deploy", "lose_the_backlog"], "images": ["unpullable"]},
        "withdrawal",
    ),
    "a suspended Job is not withdrawn": (
        withdrawing_too(suspended=False),
        GRADUAL | {"only": ["switch_kueue", "lose_the_backlog"]},
        "withdrawal",
    ),
    "a Job that was started by hand is not withdrawn": (
        (jobs.Job, "manual", False),
        GRADUAL | {"only": ["start_by_hand", "lose_the_backlog"]},
        "withdrawal",
    ),
    "a withdrawal waits for the count to settle": (
        (withdrawal, "_SETTLE_S", 1),
        GRADUAL | {"only": ["lose_the_backlog"]},
        "needed",
    ),
    "a spare is not withdrawn": (
        (withdrawal, "_wanted", lambda *_: 0),
        SPARES | {"only": ["lose_the_backlog"]},
        "needed",
    ),
    "a Job that the strategy would make again is not withdrawn": (
        (withdrawal, "_wanted", lambda *_: 0),
        GRADUAL | {"only": ["lose_the_backlog"], "strategy": "eager", "pollingInterval": 2},
        "cycle",
    ),
    "Jobs with no node and no work are withdrawn": (
        (withdrawal, "_may_withdraw", lambda *_: False),
        GRADUAL | {"only": ["lose_the_backlog"], "calm": True},
        "Jobs with no node and no work stay",
    ),
    "a pool's slot is reserved from plan to create": (
        (Member, "reserving", lambda *_: contextlib.nullcontext()),
        POOLED | {"only": ["size_pool"]},
        "pool",
    ),
    "a new leader reads the pool's Jobs afresh": (
        (Census, "catch_up", returning(None)),
        POOLED | {"only": ["fail_over_behind"], "elects": True, "teams": 2, "pool": 2},
        "pool",
    ),
    "a finished Job frees its slot in the pool": (
        (seat, "slots_of", every_job),
        POOLED | {"only": ["push"], "history": 3, "calm": True},
        "a queue did not drain",
    ),
    "a window's count outlasts its Jobs": (
        (WindowCount, "counting", lambda count, names: count),
        GRADUAL | {"only": ["purge"], "work": "windows", "history": 0},
        "window",
    ),
}


@pytest.mark.parametrize("safeguard", SAFEGUARDS)
def test_the_simulation_fails_without(safeguard, monkeypatch):
    removal, setting, breach = SAFEGUARDS[safeguard]
    check_fails_without(removal, lambda seed: play(seed, **setting), breach, monkeypatch)
