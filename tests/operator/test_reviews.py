"""How long answers about tokens are kept, and how often the API server is asked."""

import asyncio
import json

import pytest

from jobtide.kube.client import ApiError, Reply
from jobtide.operator import reviews as module
from jobtide.operator.reviews import NoVerdict, Reviews, TooMany

METRICS = [{"nonResourceAttributes": {"verb": "get", "path": "/metrics"}}]


class Judge:
    """An API server whose `users` have their names as tokens. Sleeping moves its clock."""

    def __init__(self):
        self.users, self.reviewed, self.now, self.down = {"good": True, "bad": False}, [], 0, False

    async def request(self, method, path, body, *, lane):
        spec = body["spec"]
        if self.down:
            raise ApiError(0, "down")
        if body["kind"] == "TokenReview":
            self.reviewed.append((spec["token"], self.now))
            status = {"authenticated": True, "user": {"username": spec["token"]}}
            status = status if spec["token"] in self.users else {"user": {}}
        else:
            status = {"allowed": self.users[spec["user"]]}
        return Reply(json.dumps({"status": status}).encode())

    def ask(self, token, peer="10.0.0.1"):
        return self.reviews.allowed(token, METRICS, peer=peer)


@pytest.fixture
async def judge(monkeypatch):
    judge, real_sleep = Judge(), asyncio.sleep

    async def sleep(seconds):
        judge.now += max(seconds, 0)
        await real_sleep(0)

    monkeypatch.setattr(asyncio, "sleep", sleep)
    judge.reviews = Reviews(judge, lambda: judge.now)
    return judge


@pytest.mark.parametrize(
    ("token", "answer", "kept_s"), [("good", (True,), 60), ("bad", (False,), 10), ("new", None, 10)]
)
async def test_an_answer_is_kept_for_a_while_and_no_longer(judge, token, answer, kept_s):
    assert await judge.ask(token) == answer
    judge.users[token] = changed = token != "good"
    judge.now = kept_s - 1
    assert await judge.ask(token) == answer
    judge.now = kept_s
    assert await judge.ask(token) == (changed,)


async def test_an_old_answer_does_not_stand_in_for_an_api_server_that_is_down(judge):
    await judge.ask("good")
    judge.now, judge.down = 60, True
    with pytest.raises(NoVerdict):
        await judge.ask("good")


async def test_callers_with_one_token_share_a_review(judge):
    assert await asyncio.gather(*(judge.ask("good") for _ in range(4))) == [(True,)] * 4
    assert len(judge.reviewed) == 1


async def test_five_tokens_a_second_are_reviewed_however_many_peers_ask(judge):
    await asyncio.gather(*(judge.ask(f"token-{n}", f"10.0.0.{n}") for n in range(50)))
    assert [at for _, at in judge.reviewed] == pytest.approx([n / 5 for n in range(50)])


async def test_a_crowd_keeps_out_neither_another_peer_nor_a_known_token_of_its_own(judge):
    await judge.ask("good")
    judge.now = 60
    crowd = [judge.ask(f"token-{n}") for n in range(100)]
    asked = [*crowd, judge.ask("good"), judge.ask("bad", "10.0.0.2")]
    answers = await asyncio.gather(*asked, return_exceptions=True)
    assert sum(isinstance(answer, TooMany) for answer in answers) == 96
    assert answers[-2:] == [(True,), (False,)]


async def test_a_known_token_waits_behind_no_stranger(judge):
    await judge.ask("good")
    judge.now, judge.reviewed = 60, []
    crowd = [judge.ask(f"token-{n}", f"10.0.1.{n}") for n in range(100)]
    await asyncio.gather(*crowd, judge.ask("good"))
    assert "good" in [token for token, _ in judge.reviewed[:2]]


async def test_when_too_many_answers_are_kept_the_least_used_goes(judge, monkeypatch):
    monkeypatch.setattr(module, "_MOST_ANSWERS", 2)
    for token in ("good", "a", "good", "b", "good", "a"):
        await judge.ask(token)
    assert [token for token, _ in judge.reviewed] == ["good", "a", "b", "a"]
