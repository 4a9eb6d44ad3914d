"""ScaledJobs that share a JobPool, on the simulated cluster."""

import contextlib
import random
from asyncio import sleep
from collections import Counter

import pytest

from jobtide.api.groups import JOBTIDE, KEDA, POOL_LABEL
from jobtide.api.ref import ref_of
from jobtide.api.scaledjob.parse import parse_scaled_job
from jobtide.tools.control.starting import manual_job
from tests.fault_simulation.controllers import Pace
from tests.fault_simulation.link import FAULTS
from tests.fault_simulation.store import is_deleting, is_finished, job_uid_of, uid_of
from tests.fault_simulation.virtual_time import virtual
from tests.scaledjob.reconciler.kit import condition, running, state
from tests.support.manifests import job
from tests.support.pools import job_pool, joining_by_annotation

DEEP = 100_000
ARRIVAL_S = 2
SHORT = {"pending": (0.1, 0.5), "boot": (0.1, 0.3), "work": (8, 16)}
NO_HISTORY = {"successfulJobsHistoryLimit": 0, "failedJobsHistoryLimit": 0}


def owner(item):
    labels = item["metadata"]["labels"]
    return labels.get(JOBTIDE.name_label) or labels[KEDA.name_label]


def slots(bench):
    """By ScaledJob, its unfinished Jobs and those whose pods still run."""
    held = {job_uid_of(pod): owner(pod) for pod in bench.pods()}
    return Counter((held | {uid_of(job): owner(job) for job in bench.unfinished()}).values())


@contextlib.asynccontextmanager
async def pooled(max_jobs=8, pace=None, **options):
    """Fails if a Job is ever created above the pool's maximum."""
    async with running(**options) as bench:
        bench.controllers.pace = Pace(**pace or {})
        bench.pool = bench.store.add("jobpools", job_pool(max_jobs))
        too_many = []

        def check(kind, change, item):
            is_new = (kind, change) == ("jobs", "ADDED") and bench.server.serving
            if is_new and POOL_LABEL in item["metadata"]["labels"]:
                too_many.extend(
                    [slots(bench)] * (slots(bench).total() > bench.pool["spec"]["maxJobs"])
                )

        bench.store.listeners.append(check)
        await sleep(1)
        yield bench
        assert too_many == []


def join(bench, name, weight=1, waiting=DEEP, **spec):
    pool = {"name": "gpus", "weight": weight}
    return bench.add(name=name, waiting=waiting, **{"pool": pool} | NO_HISTORY | spec)


def edit_pool(bench, **spec):
    bench.pool["spec"] |= spec
    bench.store.save("jobpools", bench.pool)


def finish(bench, name, count=1):
    for pod in [pod for pod in bench.pods() if owner(pod) == name][:count]:
        bench.controllers.end(pod)


async def service(bench, seconds):
    """Each ScaledJob's part of the pool's slots over that time, in percent."""
    total = Counter()
    for _ in range(seconds):
        await sleep(1)
        total += slots(bench)
    return {name: 100 * n / seconds / bench.pool["spec"]["maxJobs"] for name, n in total.items()}


@pytest.mark.parametrize(
    ("max_jobs", "weights"),
    [(8, (1, 1, 2)), (8, (1, 1, 1)), (3, (1, 1, 2)), (2, (1, 1, 2)), (1, (1, 3)), (2, (1,) * 5)],
)
@virtual
async def test_deep_queues_are_served_by_weight(max_jobs, weights):
    async with pooled(max_jobs, SHORT) as bench:
        for index, weight in enumerate(weights):
            join(bench, f"team-{index}", weight)
        want = {f"team-{index}": 100 * w / sum(weights) for index, w in enumerate(weights)}
        assert await service(bench, 2400 // max_jobs) == pytest.approx(want, abs=3)


@pytest.mark.parametrize("strategy", ["default", "accurate", "eager"])
@virtual
async def test_a_strategy_that_acts_at_polls_gets_its_share_between_them(strategy):
    async with pooled(4, SHORT) as bench:
        bench.queues["polled"].tells = "total" if strategy == "default" else "waiting"
        join(bench, "polled", scalingStrategy={"strategy": strategy}, pollingInterval=60)
        join(bench, "exact")
        assert await service(bench, 300) == pytest.approx({"polled": 50, "exact": 50}, abs=3)


@virtual
async def test_a_pool_delays_the_jobs_of_a_poll_and_adds_none():
    async with pooled(2, SHORT | {"work": (1, 1)}, group="keda.sh") as bench:
        bench.add(waiting=7, pollingInterval=600, metadata=joining_by_annotation())
        await sleep(100)
        assert (len(bench.store.all("jobs")), bench.queue.done) == (7, 7)


@virtual
async def test_members_that_can_hold_one_job_each_are_served_by_weight():
    async with pooled(1, SHORT) as bench:
        join(bench, "light", 1, maxReplicaCount=1)
        join(bench, "heavy", 3, maxReplicaCount=1)
        assert await service(bench, 1500) == pytest.approx({"light": 25, "heavy": 75}, abs=3)


@virtual
async def test_a_huge_weight_starves_nobody():
    async with pooled(2, SHORT) as bench:
        join(bench, "greedy", 100)
        join(bench, "modest")
        served = await service(bench, 1500)
        assert served["modest"] > 4
        assert served["greedy"] > served["modest"]


@virtual
async def test_one_alone_has_every_slot_and_gives_way_as_its_jobs_end():
    async with pooled() as bench:
        join(bench, "idle", 5, waiting=0)
        first = join(bench, "first")
        await sleep(3)
        assert slots(bench) == {"first": 8}

        second = join(bench, "second")
        await sleep(60)
        assert slots(bench) == {"first": 8}
        assert state(second, "WaitingForCapacity") == ("True", "Pool")
        assert "first" not in str(second["status"])

        finish(bench, "first", 6)
        await sleep(1)
        assert slots(bench) == {"first": 4, "second": 4}
        share = bench.operator.controller.report(ref_of(first)).plan.pool
        assert (share.used, share.share, share.pool_used, share.max_jobs) == (4, 4, 8, 8)


@virtual
async def test_a_member_earns_no_credit_while_it_has_no_work():
    async with pooled(1, SHORT) as bench:
        join(bench, "steady")
        join(bench, "late", waiting=0)
        await sleep(600)
        bench.queues["late"].push(DEEP)
        assert await service(bench, 200) == pytest.approx({"steady": 50, "late": 50}, abs=8)


@virtual
async def test_lowering_the_maximum_ends_nothing_and_raising_it_acts_at_once():
    async with pooled() as bench:
        join(bench, "work")
        await sleep(5)
        edit_pool(bench, maxJobs=2)
        await sleep(60)
        finish(bench, "work", 5)
        await sleep(60)
        assert slots(bench) == {"work": 3}

        edit_pool(bench, maxJobs=5)
        await sleep(1)
        assert slots(bench) == {"work": 5}


@pytest.mark.parametrize("strategy", ["exact", "default"])
@pytest.mark.parametrize(
    ("spec", "words"),
    [
        pytest.param(None, "there is no JobPool gpus", id="missing"),
        pytest.param(
            {"allowedNamespaces": ["team-*"]}, "does not allow the namespace", id="closed"
        ),
        pytest.param({"allowedNamespaces": []}, "does not allow the namespace", id="allows nobody"),
        pytest.param({"allowedNamespaces": ["a, b"]}, "its spec is not valid", id="invalid"),
    ],
)
@virtual
async def test_a_pool_that_cannot_be_used_creates_nothing_and_says_so(spec, words, strategy):
    async with pooled() as bench:
        edit_pool(bench, **spec) if spec else bench.store.remove("jobpools", bench.pool)
        await sleep(1)
        work = join(bench, "work", scalingStrategy={"strategy": strategy}, pollingInterval=600)
        await sleep(20)
        assert slots(bench) == {}
        assert state(work, "Limited") == ("True", "PoolUnavailable")
        assert words in condition(work, "Limited")["message"]

        bench.store.add("jobpools", job_pool())
        await sleep(2)
        assert slots(bench) == {"work": 8}


@virtual
async def test_members_that_are_applied_or_resumed_together_start_with_their_shares():
    async with pooled() as bench:
        members, shares = [], {"a": 2, "b": 2, "c": 4}
        for name, share in shares.items():
            members.append(join(bench, name, share))
            await sleep(0.5)
        await sleep(5)
        assert slots(bench) == shares

        for work in members:
            bench.pause(work)
        await sleep(1)
        for name in shares:
            finish(bench, name, 8)
        await sleep(5)
        assert slots(bench) == {}
        for work in members:
            bench.pause(work, "false")
            await sleep(0.5)
        await sleep(5)
        assert slots(bench) == shares


def pause(bench, work):
    bench.pause(work)


def spoil(bench, work):
    bench.edit(work, pollingInterval="often")


def leave(bench, work):
    bench.edit(work, pool=None, maxReplicaCount=1)


def move(bench, work):
    bench.store.add("jobpools", job_pool(0, name="other"))
    bench.edit(work, pool={"name": "other"})


def orphan(bench, work):
    bench.controllers.delete_scaled_job(work, orphan=True)


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("change", [pause, spoil, leave, move, orphan])
@virtual
async def test_jobs_count_whatever_becomes_of_their_scaled_job(change, restart):
    async with pooled() as bench:
        gone = join(bench, "gone", maxReplicaCount=6)
        await sleep(5)
        change(bench, gone)
        join(bench, "work")
        if restart:
            await bench.restart()
        await sleep(5)
        assert slots(bench) == {"gone": 6, "work": 2}

        finish(bench, "gone", 5)
        await sleep(1)
        assert slots(bench) == {"gone": 1, "work": 7}


@pytest.mark.parametrize("restart", [False, True])
@virtual
async def test_the_pods_of_a_deleted_member_count_until_they_end(restart):
    async with pooled(pace={"stop": (20, 20)}) as bench:
        gone = join(bench, "gone")
        await sleep(5)
        join(bench, "work")
        bench.controllers.delete_scaled_job(gone)
        await sleep(3)
        if restart:
            await bench.restart()
        await sleep(10)
        assert slots(bench) == {"gone": 8}
        await sleep(10)
        assert slots(bench) == {"work": 8}


@pytest.mark.parametrize("restart", [False, True])
@virtual
async def test_jobs_from_before_a_member_joined_count(restart):
    async with pooled() as bench:
        old = bench.add(name="old", waiting=5)
        await sleep(5)
        bench.edit(old, pool={"name": "gpus"})
        bench.queues["old"].state = "hung"
        if restart:
            await bench.stop()
        else:
            await sleep(1)
        join(bench, "a-new-one")
        if restart:
            bench.start()
        await sleep(8)
        assert slots(bench) == {"old": 5, "a-new-one": 3}


@pytest.mark.parametrize("labels", [{}, {POOL_LABEL: "gpus"}])
@virtual
async def test_a_namesakes_jobs_count_once(labels):
    async with pooled() as bench:
        labels = labels | {KEDA.name_label: "work"}
        for index in range(3):
            template = {"metadata": {"labels": labels}}
            bench.store.add(
                "jobs", job(f"keda-{index}", metadata={"labels": labels}, template=template)
            )
        bench.fail("PATCH jobs", "503")
        join(bench, "work")
        await sleep(5)
        assert slots(bench) == {"work": 8}
        (report,) = bench.operator.controller.pools.reports()
        assert [(member.group, member.used) for member in report.members] == [("jobtide.sh", 8)]


@pytest.mark.parametrize("trouble", ["down", "hung"])
@virtual
async def test_slots_are_not_kept_for_a_member_whose_trigger_fails(trouble):
    async with pooled() as bench:
        join(bench, "failing")
        join(bench, "work")
        await sleep(5)
        assert slots(bench) == {"failing": 4, "work": 4}
        bench.queues["failing"].state = trouble
        finish(bench, "failing", 4)
        await sleep(6)
        assert slots(bench) == {"work": 8}

        bench.queues["failing"].state = "up"
        await sleep(60)
        finish(bench, "work", 8)
        await sleep(1)
        assert slots(bench) == {"failing": 4, "work": 4}


@virtual
async def test_a_member_whose_trigger_is_slow_is_not_starved():
    async with pooled(2, SHORT | {"work": (60, 90)}) as bench:
        bench.queues["slow"].latency_s = 8
        join(bench, "slow")
        join(bench, "quick")
        assert (await service(bench, 1500))["slow"] > 35


@pytest.mark.parametrize("image", ["crashing", "lazy", "invalid"])
@virtual
async def test_a_member_whose_jobs_do_no_work_leaves_its_slots_to_others(image):
    async with pooled(4, SHORT) as bench:
        bad = join(bench, "bad", image=image, maxReplicaCount=4, jobTargetRef={"backoffLimit": 0})
        join(bench, "work")
        await sleep(100)
        assert (await service(bench, 300))["work"] > 90
        if image != "invalid":
            before = len(bench.sent("POST jobs"))
            await sleep(400)
            assert "bad" in [owner(sent.body) for sent in bench.sent("POST jobs")[before:]]

        bench.deploy(bad, "mended")
        await sleep(30)
        assert await service(bench, 100) == pytest.approx({"bad": 50, "work": 50}, abs=3)


@virtual
async def test_slots_are_not_kept_for_a_member_whose_jobs_are_refused():
    async with pooled() as bench:
        join(bench, "refused", maxReplicaCount=4)
        await sleep(5)
        admit = bench.server._admit

        def over_quota(job):
            bench.server.quota = 0 if owner(job) == "refused" else None
            return admit(job)

        bench.server._admit = over_quota
        join(bench, "work")
        finish(bench, "refused", 4)
        await sleep(ARRIVAL_S + 2)
        assert slots(bench) == {"work": 8}


@pytest.mark.parametrize("deleted", [False, True])
@virtual
async def test_a_create_that_may_yet_land_holds_its_slot(deleted):
    async with pooled(1) as bench:
        bench.link.lateness = (20, 20)
        bench.fail("POST jobs", "late")
        late = join(bench, "late")
        await sleep(ARRIVAL_S + 1)
        bench.heal()
        bench.controllers.delete_scaled_job(late) if deleted else bench.pause(late)
        join(bench, "work")
        await sleep(18)
        assert slots(bench) == {}
        await sleep(60)
        assert slots(bench) == {"work" if deleted else "late": 1}


@virtual
async def test_a_new_leader_counts_the_jobs_that_its_watch_has_yet_to_show():
    async with pooled() as bench:
        bench.pause(first := join(bench, "first"))
        old = bench.operator
        bench.start()
        # Its caches are filled and then fall behind, while it has yet to get the ScaledJobs.
        bench.fail("GET scaledjobs", "503")
        bench.link.lag_s["jobs"] = bench.link.lag_s["pods"] = 25
        await sleep(1)
        bench.pause(first, "false")
        await sleep(ARRIVAL_S + 1)
        bench.pause(first)
        await bench.kill(old)
        join(bench, "second")
        bench.heal()
        await sleep(15)
        assert slots(bench) == {"first": 8}


@pytest.mark.parametrize("seed", range(4))
@virtual
async def test_the_maximum_holds_through_restarts_and_faults(seed):
    rng = random.Random(seed)
    faults = [fault for fault in FAULTS if fault != "late"]
    async with pooled(5, SHORT | {"failure_rate": 0.1}) as bench:
        members = [join(bench, f"team-{index}", 1 + index) for index in range(3)]
        for _ in range(20):
            bench.link.fault = lambda request: rng.choice(faults) if rng.random() < 0.1 else None
            bench.link.lag_s["jobs"] = rng.choice([0.002, 3])
            await sleep(rng.uniform(1, 30))
            bench.pause(rng.choice(members), rng.choice(["true", "false", "false"]))
            for victim in bench.store.all("jobs")[: rng.choice([0, 1])]:
                if not (is_finished(victim) or is_deleting(victim)):
                    bench.controllers.delete_job(victim)
            if rng.random() < 0.5:
                await bench.restart()
        assert sum(queue.done for queue in bench.queues.values()) > 30


@virtual
async def test_a_pool_with_nothing_to_give_wakes_nobody():
    async with pooled() as bench:
        join(bench, "a", pollingInterval=600)
        join(bench, "b", pollingInterval=600)
        await sleep(100)
        before = len(bench.writes()), bench.queues["a"].reads
        await sleep(100)
        assert (len(bench.writes()), bench.queues["a"].reads) == before


@virtual
async def test_a_dry_run_says_what_the_pool_would_allow_and_writes_nothing(logs):
    async with pooled(3, dry_run=True) as bench:
        join(bench, "work")
        await sleep(20)
        assert bench.writes() == []
        assert [line["count"] for line in logs if line["event"] == "would create Jobs"] == [3]
        assert bench.queue.reads < 5


@virtual
async def test_a_job_started_by_hand_holds_one_of_the_pools_slots():
    async with pooled(3) as bench:
        idle = join(bench, "idle", waiting=0, image="hung")
        bench.store.add("jobs", manual_job(parse_scaled_job(idle), "by-hand", {}, "token"))
        await sleep(1)
        join(bench, "work")
        await sleep(5)
        assert slots(bench) == {"idle": 1, "work": 2}
