"""What a machine learning job of Elasticsearch predicts for a moment ahead."""

from __future__ import annotations

import asyncio
import math
import re
import time
from collections.abc import Iterator
from typing import Annotated

import msgspec

from jobtide.net import NetError, StatusError
from jobtide.runtime.clock import monotonic
from jobtide.scalers.common.failover import ClusterQuery
from jobtide.scalers.common.sharing import shared_state
from jobtide.scalers.elastic.cluster import Answer, ElasticSettings
from jobtide.triggers import Key, Problem, Target, TriggerError
from jobtide.triggers.settings import Duration

_RENEW_AGAIN_S = 30.0
_REFUSALS = {
    400: "the job needs more data, or lookAhead is under half of its bucket span",
    403: "it takes the privilege manage_ml, and a licence for machine learning",
    404: "there is no job of that jobID",
    409: "open the job",
}


class ForecastSettings(ElasticSettings, frozen=True, kw_only=True):
    is_level = True
    held_in_count = True

    job_id: Annotated[str, Key("An open anomaly detection job.", name="jobID")]
    look_ahead: Annotated[Duration, Key("How far ahead to read the forecast.")] = Duration(600)
    target_value: Annotated[Target, Key("How much of the predicted value one Job takes.")]
    index: Annotated[str, Key("What follows .ml-anomalies- in the results' index.")] = "*"
    partition_field_value: Annotated[str, Key("The series, if the job has a partition field.")] = ""
    by_field_value: Annotated[str, Key("The series, if the job has a by field.")] = ""

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if not re.fullmatch(r"[a-z0-9][a-z0-9._-]*", self.job_id):
            yield Problem("jobID", "use lowercase letters and digits, with any of . _ - between")
        if self.look_ahead <= 0:
            yield Problem("lookAhead", "use a duration above 0, such as 10m")


class _Created(msgspec.Struct):
    forecast_id: Annotated[str, msgspec.Meta(min_length=1, max_length=200)]


class _Bucket(msgspec.Struct):
    forecast_prediction: float
    timestamp: int
    bucket_span: int
    detector_index: int

    @property
    def ends_at(self) -> float:
        return self.timestamp / 1000 + self.bucket_span


class _Hit(msgspec.Struct):
    source: _Bucket = msgspec.field(name="_source")


class _Hits(msgspec.Struct):
    hits: list[_Hit]


class _Result(Answer, kw_only=True):
    hits: _Hits


class _Forecasts:
    """They outlast a failed read, since each new one is work for the cluster."""

    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self.renew_at = -math.inf
        self.made: list[tuple[str, float]] = []
        """The id of each and when it expires, the newest first."""

    def alive(self) -> list[str]:
        return [name for name, expires_at in self.made if monotonic() < expires_at]


class ElasticForecast(ClusterQuery[ForecastSettings]):
    settings_type = ForecastSettings
    scaler_name = "elasticForecastScaler"
    metric_format = "elastic-forecast-{job_id}"
    # A new forecast, and a search in each of two.
    deadline_timeouts = 3

    async def start(self) -> None:
        await super().start()
        settings = self.settings
        # One forecast covers all the series of a job.
        job = (settings.identity(), settings.tls, settings.job_id, settings.look_ahead)
        key = (_Forecasts, self.context.owner.namespace, job)
        self._forecasts = await shared_state(self.context, key, _Forecasts)

    async def query(self) -> float:
        async with self._forecasts.lock:
            await self._renew_if_due()
        moment, buckets = time.time() + self.settings.look_ahead, []
        # The newest is written in the background, so the one before it may still reach further.
        for name in self._forecasts.alive():
            buckets += await self._last_bucket(name, moment)
            if buckets and buckets[-1].ends_at > moment:
                break
        if not buckets:
            raise TriggerError(
                "the forecast has no value yet; if that lasts, check index, partitionFieldValue"
                " and byFieldValue"
            )
        best = max(buckets, key=lambda bucket: bucket.timestamp)
        if best.ends_at < time.time():
            raise TriggerError("the forecast ends in the past; check that the job's datafeed runs")
        return best.forecast_prediction

    async def _renew_if_due(self) -> None:
        forecasts, ahead_s, now = self._forecasts, self.settings.look_ahead, monotonic()
        if now < forecasts.renew_at and forecasts.alive():
            return
        forecasts.renew_at = now + _RENEW_AGAIN_S
        try:
            name = await self._create(f"{math.ceil(2 * ahead_s)}s")
        except (NetError, TriggerError):
            if not forecasts.alive():
                raise
        else:
            forecasts.made = [(name, now + 2 * ahead_s), *forecasts.made[:1]]
            forecasts.renew_at = now + ahead_s

    async def _create(self, span: str) -> str:
        path = ("_ml", "anomaly_detectors", self.settings.job_id, "_forecast")
        try:
            reply = await self.post(*path, json={"duration": span, "expires_in": span})
        except StatusError as error:
            if fix := _REFUSALS.get(error.status):
                raise TriggerError(f"{error}, so no forecast was made; {fix}", setup=True) from None
            raise
        return (await self.context.parse(lambda: reply.json(_Created))).forecast_id

    async def _last_bucket(self, forecast_id: str, moment: float) -> list[_Bucket]:
        """The last to begin by that moment, of the job's first detector. Empty if there is none."""
        settings = self.settings
        terms = {
            "job_id": settings.job_id,
            "forecast_id": forecast_id,
            "result_type": "model_forecast",
            "partition_field_value": settings.partition_field_value,
            "by_field_value": settings.by_field_value,
        }
        begun = {"range": {"timestamp": {"lte": int(moment * 1000)}}}
        filters = [*({"term": {name: text}} for name, text in terms.items() if text), begun]
        search = {
            "size": 2,
            "query": {"bool": {"filter": filters}},
            "sort": [{"timestamp": {"order": "desc"}}, {"detector_index": {"order": "asc"}}],
            "_source": _Bucket.__struct_fields__,
        }
        reply = await self.post(f".ml-anomalies-{settings.index}", "_search", json=search)
        result = await self.context.parse(lambda: reply.json(_Result))
        result.check()
        buckets = [hit.source for hit in result.hits.hits]
        if len({(bucket.timestamp, bucket.detector_index) for bucket in buckets}) < len(buckets):
            fix = "choose one with this and byFieldValue"
            raise TriggerError(f"the job has several series; {fix}", key="partitionFieldValue")
        return buckets[:1]
