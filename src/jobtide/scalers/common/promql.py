"""Replies in the format of Prometheus's query API, which Loki also uses."""

from __future__ import annotations

import math
import re
from typing import Any

import msgspec

from jobtide.net import Reply
from jobtide.triggers import TriggerError

# Among `warnings`, what the query engine says of the query. Any other is the storage's, such as
# Thanos's for a store that is down. Thanos and older versions of Prometheus put `infos` there too.
# Loki tells which of its engines it has used.
_INFO = re.compile(r"PromQL info|\d+ more (info )?annotations omitted|Query was executed using")
_REMARK = re.compile(rf"{_INFO.pattern}|PromQL warning|\d+ more warning annotations omitted")
_SEVERAL = "gives several series; wrap it in sum() or max()"
_PARTIAL = "the server could answer only in part"


class _Series(msgspec.Struct):
    value: tuple[float, str] | None = None
    values: list[tuple[float, str]] = []
    histogram: Any = None


class _Vector(msgspec.Struct, tag="vector", tag_field="resultType"):
    result: list[_Series] | None = None


class _Scalar(msgspec.Struct, tag="scalar", tag_field="resultType"):
    result: tuple[float, str]


class _Matrix(msgspec.Struct, tag="matrix", tag_field="resultType"):
    result: list[_Series] | None = None


class _Streams(msgspec.Struct, tag="streams", tag_field="resultType"):
    pass


class _Answer(msgspec.Struct, rename="camel"):
    data: _Vector | _Scalar | _Matrix | _Streams
    status: str = "success"
    warnings: list[str] | None = None
    is_partial: bool = False
    """VictoriaMetrics sets it when a storage node did not answer."""

    def value(self) -> float:
        """NaN if there is none."""
        match self.data:
            case _Scalar(result=(_, text)) | _Vector(result=[_Series(value=(_, text))]):
                return float(text)
            case _Vector(result=[_, _, *_]):
                raise TriggerError(_SEVERAL, key="query")
            case _Vector(result=[series]) if series.histogram:
                raise TriggerError("gives a histogram; wrap it in histogram_count()", key="query")
            case _Matrix():
                raise TriggerError("gives a range; use an instant query", key="query")
            case _Streams():
                raise TriggerError(
                    "gives log lines; count them with count_over_time()", key="query"
                )
        return math.nan

    def in_doubt(self, harmless: re.Pattern[str]) -> bool:
        return self.is_partial or not all(map(harmless.match, self.warnings or ()))


def _answer(reply: Reply) -> _Answer:
    answer = reply.json(_Answer)
    if answer.status != "success":
        raise TriggerError("the server says that the query failed")
    return answer


def instant(
    reply: Reply, *, null_is_zero: bool, takes_partial: bool = False, if_partial: str = ""
) -> float:
    """Part of the data gives a count that is too low, and none of it is no proof of 0.

    `if_partial` is advice for that error.
    """
    answer = _answer(reply)
    value = answer.value()
    if value and math.isfinite(value):
        if answer.in_doubt(_REMARK) and not takes_partial:
            raise TriggerError(f"{_PARTIAL}; {if_partial}" if if_partial else _PARTIAL)
        return value
    if answer.in_doubt(_REMARK if value == 0 else _INFO):
        raise TriggerError("the server found nothing, but warns that it may have missed data")
    if value != 0 and not null_is_zero:
        raise TriggerError("the query gave no value, and ignoreNullValues is false")
    return 0


def history(reply: Reply) -> list[tuple[float, float]]:
    """The times and values of a range query's one series, oldest first. Values may be NaN."""
    answer = _answer(reply)
    if answer.in_doubt(_REMARK):
        raise TriggerError(_PARTIAL)
    match answer.data:
        case _Matrix(result=[_Series(values=[_, *_] as points)]):
            return [(at, float(text)) for at, text in points]
        case _Matrix(result=[_, _, *_]):
            raise TriggerError(_SEVERAL, key="query")
    raise TriggerError("the query gave no data")
