"""Reads the annotated CSV in which InfluxDB 2 answers."""

from __future__ import annotations

import csv
import io

from jobtide.triggers import TriggerError

DIALECT = {"annotations": ["datatype", "group", "default"], "delimiter": ",", "header": True}
_NUMBERS = ("double", "long", "unsignedLong")


def first_value(body: bytes) -> float:
    """The column _value of the first row. All is read, since an error may follow any table."""
    try:
        row = _first_row(body)
        if row is None:
            raise TriggerError("the query returned no row; make it return one, also for no data")
        kind, text = row.get("_value", ("", ""))
        if kind not in _NUMBERS:
            raise TriggerError("must return a number in the column _value", key="query")
        if not text:
            raise TriggerError("the query returned null; use fill(value: 0) if that means 0")
        return float(text)
    except (csv.Error, KeyError, ValueError):
        raise TriggerError("the reply is not the CSV expected") from None


def _first_row(body: bytes) -> dict[str, tuple[str, str]] | None:
    """The type and the text in each column."""
    annotations: dict[str, list[str]] = {}
    names: list[str] = []
    first = None
    lines = io.TextIOWrapper(io.BytesIO(body), "utf-8", "replace", newline="")
    for row in filter(None, csv.reader(lines)):
        if row[0] in ("#datatype", "#group", "#default"):
            annotations[row[0]], names = row, []
        elif row[0]:
            raise ValueError
        elif row[1:] == ["error", "reference"]:
            raise TriggerError("the server says that the query failed")
        elif not names:
            names = row
        elif first is None:
            cells = zip(names, annotations["#datatype"], row, annotations["#default"], strict=True)
            first = {name: (kind, text or default) for name, kind, text, default in cells}
    return first
