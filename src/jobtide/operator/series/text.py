"""Families in Prometheus's text format.

`prometheus_client` checks and escapes every name again on every line, which makes the scrape of a
large fleet take several times as long.
"""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from prometheus_client.utils import floatToGoString

from jobtide.controller.totals import Histogram
from jobtide.operator.series.family import Labels, MetricFamily
from jobtide.runtime.redaction import CONTROLS

T = TypeVar("T")

_number: Callable[[float], str] = floatToGoString
_ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n", '"': r"\""})
_NOT_PLAIN = re.compile(rf'{CONTROLS}|[\\\n"]')
# The format has an escape for a newline and for no other control character. Text that looks like
# one spelled out has its backslash spelled out too, so that two names never share a series.
_TO_SPELL = re.compile(rf"(?!\n){CONTROLS}|\\(?=u[0-9a-f]{{4}})")


def heading(family: MetricFamily[Any]) -> bytes:
    name = _name(family)
    return f"# HELP {name} {family.help}\n# TYPE {name} {family.kind}\n".encode()


def samples(family: MetricFamily[T], sources: Iterable[T]) -> bytes:
    name, lines = _name(family), list[str]()
    for source in sources:
        for labels, value in family.samples(source):
            if isinstance(value, Histogram):
                lines += _histogram(name, _pairs(labels), value)
            elif value is not None:
                lines.append(f"{name}{_braced(_pairs(labels))} {_number(value)}\n")
    return "".join(lines).encode()


def _name(family: MetricFamily[Any]) -> str:
    return f"{family.name}_total" if family.kind == "counter" else family.name


def _histogram(name: str, pairs: str, times: Histogram) -> Iterator[str]:
    bucket = f"{name}_bucket{{{pairs}{',' if pairs else ''}"
    for bound, count in zip(_les(times.bounds_s), itertools.accumulate(times.counts), strict=True):
        yield f'{bucket}le="{bound}"}} {count}.0\n'
    yield f"{name}_count{_braced(pairs)} {times.count}.0\n"
    yield f"{name}_sum{_braced(pairs)} {_number(times.sum_s)}\n"


@functools.cache
def _les(bounds_s: tuple[float, ...]) -> tuple[str, ...]:
    return *map(_number, bounds_s), "+Inf"


def _braced(pairs: str) -> str:
    return pairs and f"{{{pairs}}}"


def _pairs(labels: Labels) -> str:
    if _NOT_PLAIN.search("".join(labels.values())):
        labels = {key: _escaped(value) for key, value in labels.items()}
    return ",".join([f'{key}="{labels[key]}"' for key in sorted(labels)])


def _escaped(value: str) -> str:
    return _TO_SPELL.sub(lambda found: f"\\u{ord(found[0]):04x}", value).translate(_ESCAPES)
