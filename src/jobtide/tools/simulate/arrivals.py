"""When messages arrive, in seconds from the start."""

from __future__ import annotations

import csv
import io
import math
import random
from datetime import UTC, datetime
from pathlib import Path

from jobtide.manifests.fields import shown
from jobtide.manifests.files import read_bytes, text_of
from jobtide.manifests.problems import InputError
from jobtide.manifests.text import TextError

MAX_MESSAGES = 200_000
MAX_DAYS = 31
MAX_S = MAX_DAYS * 86_400

_DELIMITERS = ",;\t"
_TIME_NAMES = ("time", "date", "arriv", "second", "created", "enqueued")
# No count of seconds since 1970 is this large, and any recent count of milliseconds is.
_MILLISECONDS_FROM = 1e11


def bursts(size: int, waves: int, every_s: float) -> list[float]:
    _check(size * waves, every_s * (waves - 1))
    return [wave * every_s for wave in range(waves) for _ in range(size)]


def stream(rate: float, duration_s: float, seed: int) -> list[float]:
    """`rate * duration_s` messages, at random times."""
    _check(rate * duration_s, duration_s)
    chance = random.Random(f"arrivals {seed}")
    return sorted(chance.uniform(0, duration_s) for _ in range(round(rate * duration_s)))


def read_csv(path: Path) -> list[float]:
    """One message a row, in any order. Its time is in the first column, or one headed as a time."""
    try:
        text = text_of(read_bytes(path)).removeprefix("\ufeff")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except TextError as error:
        raise InputError(f"{path}:{error.line}: {error.message}") from None
    first_line = text.lstrip().partition("\n")[0]
    # Where a semicolon parts the columns, a comma is the decimal mark.
    delimiter = next((mark for mark in reversed(_DELIMITERS) if mark in first_line), ",")
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
    times: list[float] = []
    column = None
    try:
        for row in rows:
            cells = [cell.strip() for cell in row]
            if not any(cells) or cells[0].startswith("#"):
                continue
            if column is None:
                column = _headed(cells) or 0
                if _is_header(cells):
                    continue
            cell = cells[column] if column < len(cells) else ""
            if (time := _seconds(cell)) is None:
                raise csv.Error(
                    f"got {shown(cell)}; use seconds, or a time such as 2025-03-01T09:30:00Z"
                )
            times.append(time)
            if len(times) > MAX_MESSAGES:
                break
    except csv.Error as error:
        raise InputError(f"{path}:{rows.line_num}: {error}") from None
    times.sort()
    _check(len(times), times[-1] - times[0] if times else 0, f"{path}: ")
    return [time - times[0] for time in times]


def _is_header(cells: list[str]) -> bool:
    return all(_seconds(cell) is None and not cell[:1].isdigit() for cell in cells)


def _headed(cells: list[str]) -> int | None:
    names = [cell.lower() for cell in cells] if _is_header(cells) else []
    return next((n for n, name in enumerate(names) if any(w in name for w in _TIME_NAMES)), None)


def _seconds(cell: str) -> float | None:
    try:
        number = float(cell.replace(",", "."))
    except ValueError:
        try:
            moment = datetime.fromisoformat(cell)
        except ValueError:
            return None
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    if not math.isfinite(number):
        return None
    return number / 1000 if number >= _MILLISECONDS_FROM else number


def _check(messages: float, span_s: float, where: str = "") -> None:
    if messages > MAX_MESSAGES:
        raise InputError(f"{where}more than the limit of {MAX_MESSAGES:,} messages; use fewer")
    if round(messages) < 1:
        raise InputError(f"{where}no message arrives; give at least one")
    if span_s > MAX_S:
        raise InputError(f"{where}arrivals span more than the limit of {MAX_DAYS} days")
