"""Families in Prometheus's text format.

`prometheus_client` checks and escapes every name again on every line, which makes the scrape of a
large fleet take many times as long.
"""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from prometheus_client.utils import floatToGoString

from jobtide.controller.totals import Histogram
from jobtide.operator.series.family import MetricFamily, Row, Subjects
from jobtide.runtime.redaction import CONTROLS

T = TypeVar("T")

_number: Callable[[float], str] = floatToGoString
# Most values are among these.
_SMALL: dict[float, str] = {value: _number(value) for value in range(256)}
_ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n", '"': r"\""})
# The format has an escape for a newline and for no other control character. Text that looks like
# one spelled out has its backslash spelled out too, so that two names never share a series.
_TO_SPELL = re.compile(rf"(?!\n){CONTROLS}|\\(?=u[0-9a-f]{{4}})")


def heading(family: MetricFamily[Any]) -> bytes:
    name = _name(family)
    return f"# HELP {name} {family.help}\n# TYPE {name} {family.kind}\n".encode()


def samples(
    families: Iterable[MetricFamily[T]], sources: Sequence[T]
) -> Iterator[tuple[str, bytes]]:
    """The name of each family, with the lines that these sources add to it."""
    labelled: dict[Subjects[T, Any], list[tuple[str, Any]]] = {}
    for family in families:
        if (subjects := family.subjects) not in labelled:
            labelled[subjects] = _labelled(subjects.labels, subjects.rows(sources))
        yield family.name, "".join(_lines(family, labelled[subjects])).encode()


def _name(family: MetricFamily[Any]) -> str:
    return f"{family.name}_total" if family.kind == "counter" else family.name


def _labelled(names: tuple[str, ...], rows: Sequence[Row[Any]]) -> list[tuple[str, Any]]:
    every = "".join(["".join(values) for values, _ in rows])
    if not every.isprintable() or "\\" in every or '"' in every:
        rows = [(tuple(map(_escaped, values)), subject) for values, subject in rows]
    pairs = ",".join([f'{name}="%s"' for name in names])
    return [(pairs % values, subject) for values, subject in rows]


def _escaped(value: str) -> str:
    return _TO_SPELL.sub(lambda found: f"\\u{ord(found[0]):04x}", value).translate(_ESCAPES)


def _lines(family: MetricFamily[Any], rows: list[tuple[str, Any]]) -> list[str]:
    name, small = _name(family), _SMALL.get
    value_of: Callable[[Any], Any] = family.value
    if family.kind == "histogram":
        return [
            _histogram(name, pairs, times)
            for pairs, subject in rows
            if (times := value_of(subject)) is not None
        ]
    return [
        f"{name}{{{pairs}}} {small(value) or _number(value)}\n"
        for pairs, subject in rows
        if (value := value_of(subject)) is not None
    ]


def _histogram(name: str, pairs: str, times: Histogram) -> str:
    counts = tuple(itertools.accumulate(times.counts))
    bucket = f"{name}_bucket{{{pairs}{',' if pairs else ''}"
    buckets = (_buckets(times.bounds_s) % counts).replace("@", bucket)
    labels = pairs and f"{{{pairs}}}"
    count, total = f"{counts[-1]}.0", _number(times.sum_s)
    return f"{buckets}{name}_count{labels} {count}\n{name}_sum{labels} {total}\n"


@functools.cache
def _buckets(bounds_s: tuple[float, ...]) -> str:
    """Their lines, with `@` for how each begins and `%d` for its count."""
    return "".join(f'@le="{bound}"}} %d.0\n' for bound in (*map(_number, bounds_s), "+Inf"))
