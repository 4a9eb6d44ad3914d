"""A stand-in for Splunk's export endpoint, from its REST reference and its Python SDK's reader."""

import json
import re
from typing import ClassVar
from urllib.parse import parse_qsl

import pytest
from aiohttp import web

from jobtide.scalers.common.http_auth import basic
from tests.scalers.harness import Case
from tests.scalers.stand_in import StandIn
from tests.triggers.kit import count


def row(value, *, preview=False):
    return {"preview": preview, "offset": 0, "lastrow": True, "result": {"count": value}}


def message(type, text):
    return {"messages": [{"type": type, "text": text}]}


class Splunk(StandIn):
    type = "splunk"
    includes_held = None
    wrong_password: ClassVar = {"password": "not-the-password"}
    parity_differences: ClassVar = {
        "asks POST */jobs/export": "Splunk is turning off version 1 of the endpoint.",
        "preview: count is 7": "A preview holds only part of the result.",
    }
    saved_search, user = "waiting", "admin"
    value = 0
    lines = None

    def metadata(self, port):
        search = {"savedSearchName": self.saved_search, "valueField": "count"}
        return {
            "host": f"http://127.0.0.1:{port}",
            "targetValue": 1,
            "activationValue": 0,
            **search,
        }

    def parameters(self, port):
        return {"username": self.user, "password": "the-password"}

    async def answer(self, request):
        logins = (basic(self.user, "the-password"), "Bearer the-token")
        if request.headers.get("Authorization") not in logins:
            return web.json_response(message("WARN", "call not properly authenticated"), status=401)
        # As in Splunk 9, which has both versions.
        path = rf"/servicesNS/{re.escape(self.user)}/search/search/(v2/)?jobs/export"
        if request.method != "POST" or not re.fullmatch(path, request.path):
            return web.json_response(message("ERROR", "Not Found"), status=404)
        # The SDK sends its form with no Content-Type.
        asked = {**request.query, **dict(parse_qsl(await request.text()))}
        if asked.get("output_mode") != "json":
            return web.Response(text="<results preview='0'/>")
        found = re.fullmatch(r'\|?\s*savedsearch (?:"((?:[^"\\]|\\.)*)"|([\w-]+))', asked["search"])
        if not found or re.sub(r"\\(.)", r"\1", found[1] or found[2]) != self.saved_search:
            return web.json_response(message("FATAL", "Unable to find saved search"), status=400)
        lines = [row(str(self.value))] if self.lines is None else self.lines
        text = "".join(json.dumps(line) + "\n" for line in lines)
        return web.Response(text=text, content_type="application/json")

    async def add(self, n):
        self.value += n

    async def parity_cases(self):
        yield Case("token", {}, {"password": None, "apiToken": "the-token"})
        self.value = 3.5
        yield Case("activation", {"activationValue": 3})
        yield Case("no field", {"valueField": "other"}, fails=True)
        self.lines = [row("1", preview=True), row("7")]
        yield Case("preview")


@pytest.fixture
def kind():
    return Splunk


PEER_DOWN = "Unable to distribute to peer named idx2 because peer has status=Down."


@pytest.mark.parametrize(
    ("lines", "want"),
    [
        ([row("2.5"), row("9")], 2.5),
        ([row("0", preview=True), row("3", preview=True), row("7")], 7),
        ([message("INFO", "Your timerange was substituted"), row("4")], 4),
        ([message("WARN", "The option is deprecated"), row("4")], 4),
        ([row("0", preview=True)], "no result"),
        ([{"preview": False, "lastrow": True}], "no result"),
        ([], "no result"),
        ([row("0"), message("WARN", PEER_DOWN)], "only part"),
        ([row("0"), message("FATAL", "planted")], "the search failed"),
        *(([row(bad)], "valueField: ") for bad in ("many", "nan", ["1", "2"], None)),
    ],
)
async def test_the_value_of_the_first_final_result(queue, lines, want):
    queue.lines = lines
    got = await count(queue.source())
    assert want in got if isinstance(want, str) else got == want


@pytest.mark.parametrize("name", ["Jobs waiting", 'a" | delete "b\\', "a&b=c+d %20é"])
async def test_the_name_stays_a_name(queue, name):
    queue.saved_search, queue.user = name, "ann#1@shop"
    assert await queue.count() == 0


async def test_the_name_may_be_in_quotes(queue):
    queue.saved_search = "Jobs waiting"
    assert await queue.count(savedSearchName='"Jobs waiting"') == 0


async def test_an_unknown_search_is_named(queue):
    assert "metadata.savedSearchName: " in str(await queue.error(savedSearchName="other"))


async def test_a_token_takes_the_place_of_the_password(queue):
    assert await queue.count({"password": "", "apiToken": "the-token"}) == 0
    assert "either" in str(await queue.error({"apiToken": "the-token"}))


@pytest.mark.parametrize(("value", "active"), [(2.9, False), (3, True)])
async def test_activation_leaves_out_the_fraction(queue, value, active):
    await queue.add(value)
    reading = await queue.read(activationValue=2)
    assert (reading.count, reading.active) == (value, active)
