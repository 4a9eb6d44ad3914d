"""Who may read a metric, how long that answer is kept, and how often the API server is asked."""

import asyncio
import json
from asyncio import sleep

import pytest

from jobtide.kube.client import ApiError, Reply
from jobtide.operator.external_metrics.authorizer import Authorizer
from jobtide.operator.reviews import NoVerdict, User
from tests.fault_simulation.virtual_time import elapsed, virtual

HPA, TEAM = User("hpa"), User("ann", groups=("media",))


class Judge:
    """An API server that takes `delay_s` to answer. A right is (who, namespace, metric)."""

    def __init__(self):
        self.rights = {("hpa", "", "*"), ("media", "media", "s0-cron")}
        self.reviews, self.delay_s, self.down = 0, 0.1, False
        self.allowed = Authorizer(self).allowed

    async def request(self, method, path, body, *, lane):
        self.reviews += 1
        await sleep(self.delay_s)
        if self.down:
            raise ApiError(0, "down")
        spec, what = body["spec"], body["spec"]["resourceAttributes"]
        assert (what["verb"], what["group"]) == ("list", "external.metrics.k8s.io")
        asked = {
            (who, what["namespace"], what["resource"]) for who in (spec["user"], *spec["groups"])
        }
        return Reply(json.dumps({"status": {"allowed": bool(asked & self.rights)}}).encode())


@pytest.mark.parametrize(
    ("user", "namespace", "metric", "allowed"),
    [
        (HPA, "any", "any", True),
        (TEAM, "media", "s0-cron", True),
        (TEAM, "other", "s0-cron", False),
        (TEAM, "media", "s1-cron", False),
        pytest.param(User("ann"), "media", "s0-cron", False, id="the same name without the group"),
    ],
)
@virtual
async def test_an_answer_covers_only_what_was_asked(user, namespace, metric, allowed):
    judge = Judge()
    assert await judge.allowed(TEAM, "media", "s0-cron")
    assert await judge.allowed(user, namespace, metric) is allowed


@virtual
async def test_one_review_serves_all_of_the_hpa_controllers_requests():
    judge = Judge()
    assert all(await asyncio.gather(*(judge.allowed(HPA, f"n{n}", f"m{n}") for n in range(100))))
    assert judge.reviews == 1


@virtual
async def test_a_steady_caller_waits_for_no_review_but_the_first():
    judge = Judge()
    await judge.allowed(HPA, "a", "b")
    for _ in range(60):
        await sleep(1)
        asked_at = elapsed()
        assert await judge.allowed(HPA, "a", "b")
        assert elapsed() == asked_at
    assert judge.reviews <= 10


@pytest.mark.parametrize("every_s", [1, 10])
@virtual
async def test_a_right_that_is_taken_away_ends_within_ten_seconds(every_s):
    judge = Judge()
    await judge.allowed(HPA, "a", "b")
    judge.rights.clear()
    while await judge.allowed(HPA, "a", "b"):
        assert elapsed() <= 10
        await sleep(every_s)


@pytest.mark.parametrize("fault", [{"down": True}, {"delay_s": 3600}])
@virtual
async def test_an_old_answer_does_not_stand_in_for_the_api_server(fault):
    judge = Judge()
    await judge.allowed(HPA, "a", "b")
    vars(judge).update(fault)
    await sleep(10)
    with pytest.raises(NoVerdict):
        await judge.allowed(HPA, "a", "b")
    assert elapsed() < 20
    judge.down, judge.delay_s = False, 0
    assert await judge.allowed(HPA, "a", "b")


@virtual
async def test_a_caller_that_gives_up_does_not_end_the_review_for_another():
    judge = Judge()
    first, second = (asyncio.create_task(judge.allowed(HPA, "a", "b")) for _ in range(2))
    await sleep(0.05)
    first.cancel()
    assert await second
