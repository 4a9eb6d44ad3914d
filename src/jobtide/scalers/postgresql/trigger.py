"""Counts with a PostgreSQL query, and wakes on NOTIFY."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated

from jobtide.scalers.common.queries import Queries, reading
from jobtide.scalers.postgresql.base import LONGEST_NAME, PostgresTrigger, ServerSettings
from jobtide.triggers import Activation, Key, Problem, Reading, Target


class PostgreSqlSettings(ServerSettings, frozen=True, kw_only=True):
    queries: Queries
    target_query_value: Annotated[Target, Key("How much of the count one Job takes.")]
    activation_target_query_value: Activation = 0
    listen_channel: Annotated[
        str, Key("A NOTIFY on this channel causes a read at once. Only in jobtide.")
    ] = ""

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if len(self.listen_channel.encode()) > LONGEST_NAME or "\0" in self.listen_channel:
            yield Problem("listenChannel", f"use a name of at most {LONGEST_NAME} bytes")


class PostgreSql(PostgresTrigger[PostgreSqlSettings]):
    settings_type = PostgreSqlSettings
    scaler_name = "postgreSQLScaler"
    min_interval_s = 1.0

    @property
    def queries_s(self) -> float:
        return self.settings.queries.total_s

    async def start(self) -> None:
        await super().start()
        if self.settings.listen_channel and self.context.signal:
            await self.listen(self.settings.listen_channel)

    async def poll(self) -> Reading:
        queries = self.settings.queries
        numbers = await self.ask(lambda session: session.numbers(queries.texts, queries.timeout))
        return reading(self.settings, numbers)
