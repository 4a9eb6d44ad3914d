"""A field in the result of a saved Splunk search."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec.structs import replace

from jobtide.net import Reply
from jobtide.scalers.common.http import HttpSettings
from jobtide.scalers.common.http_auth import basic
from jobtide.scalers.common.http_query import HttpQuery
from jobtide.scalers.common.paths import problems_in_segment, url_below
from jobtide.scalers.common.series import number
from jobtide.triggers import A, Activation, HttpUrl, Key, Problem, Reading, Target, TriggerError

# A search that could not reach an indexer, or was stopped early, only warns of it.
_INCOMPLETE = re.compile("incomplete|partial|unable to distribute|auto-finalized", re.IGNORECASE)


class SplunkSettings(HttpSettings, frozen=True, kw_only=True):
    host: Annotated[HttpUrl, Key("The URL of the management port, usually 8089.")]
    saved_search_name: Annotated[str, Key("A saved search that the app search can see.")]
    value_field: Annotated[str, Key("The field of its first result that holds the number.")]
    target_value: Annotated[Target, Key("How much of the value one Job takes.")]
    activation_value: Annotated[
        Activation, Key("No Job starts until the value, without its fraction, is above this.")
    ] = 0
    username: Annotated[str, Key("The user who runs the search.", A)]
    password: Annotated[str, Key("That user's password.", A, secret=True)] = ""
    api_token: Annotated[str, Key("Or that user's token.", A, secret=True)] = ""

    def problems(self) -> Iterator[Problem]:
        yield from problems_in_segment("username", self.username)
        if self.password and self.api_token:
            yield Problem("password", "give either this or apiToken")

    def headers(self) -> dict[str, str]:
        if self.api_token:
            return {"Authorization": f"Bearer {self.api_token}"}
        return {"Authorization": basic(self.username, self.password)}

    def reading(self, count: float, **fields: Any) -> Reading:
        return super().reading(count, active=count // 1 > self.activation_value, **fields)

    @property
    def search(self) -> str:
        """The name may come in quotes already, which KEDA needs for one with spaces."""
        name = re.sub(r'^"(.*)"$', r"\1", self.saved_search_name)
        escaped = name.replace("\\", "\\\\").replace('"', '\\"')
        return f'| savedsearch "{escaped}"'


class _Message(msgspec.Struct):
    type: str = ""
    text: str = ""


class _Line(msgspec.Struct):
    preview: bool = False
    result: dict[str, Any] | None = None
    messages: list[_Message] = []


def _value(reply: Reply, field: str) -> float:
    """Each line is a document. Previews come first, and hold only what was found by then."""
    first = None
    for text in filter(bytes.strip, io.BytesIO(reply.body)):
        line = replace(reply, body=text).json(_Line)
        for message in line.messages:
            if message.type in ("ERROR", "FATAL"):
                raise TriggerError("the search failed; check savedSearchName, and run it in Splunk")
            if message.type == "WARN" and _INCOMPLETE.search(message.text):
                raise TriggerError("the search covered only part of the data")
        if first is None and not line.preview:
            first = line.result
    if first is None:
        raise TriggerError("the search gave no result; make it give one, as stats count does")
    return number(first.get(field), "valueField")


class Splunk(HttpQuery[SplunkSettings]):
    settings_type = SplunkSettings
    scaler_name = "SplunkScaler"
    metric_format = "splunk-{saved_search_name}"
    advice: ClassVar = {
        400: Problem("savedSearchName", "check that the user can run it"),
        404: Problem("host", "use the management port of Splunk 9.0.1 or later"),
    }
    deadline_timeouts = 5
    # Each read takes one of the user's few slots for searches.
    min_interval_s = 15.0
    stale_s = 60.0

    async def query(self) -> float:
        """An export leaves no job to delete, and ends when its connection does."""
        settings = self.settings
        app = ("servicesNS", settings.username, "search")
        reply = await self.request(
            url_below(settings.host, *app, "search", "v2", "jobs", "export"),
            method="POST",
            form={"search": settings.search, "output_mode": "json"},
            timeout_s=self.deadline_s,
        )
        return await self.context.parse(_value, reply, settings.value_field)
