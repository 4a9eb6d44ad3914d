"""The last failures on the screen of `explain`, each with its termination message as inert text."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence

from rich.cells import chop_cells
from rich.text import Text

from jobtide.api.status import seconds_of
from jobtide.cli.columns import GAP, duration, figure, table, text, wrapped
from jobtide.cli.output import counted, safe
from jobtide.controller.explanation import Failure

_QUOTE = "  | "
_WIDEST_LINE = 160
# A panic says what matters in its first line, and a traceback in its last.
_FIRST_LINES, _LAST_LINES = 1, 3
_GONE = "*"
_GONE_MEANS = (
    f"{_GONE} Its pod is gone, with its log and its message. A failed Job keeps its pods only"
    " under restartPolicy: Never, and within failedJobsHistoryLimit."
)


def lines(failures: Sequence[Failure], width: int) -> Iterator[Text]:
    """A `width` of 0 is no limit."""
    if not failures:
        return
    titles = ["FAILED JOB" if failures[0].job else "FAILED POD", "CONTAINER", "EXIT", "REASON"]
    rows = [_cells(failure) for failure in failures]
    header, *body = table([*titles, "TIME"], rows, right=["EXIT"])
    if width and max(line.cell_len for line in body) > width:
        header, body = text(f"{titles[0]}S", "dim"), [_listed(row) for row in rows]
    yield header
    said_before: list[str] = []
    for failure, line in zip(failures, body, strict=True):
        yield line
        said = _quoted(f"{failure.detail}\n{failure.message}", width)
        if said == said_before and len(said) > 1:
            yield text(f"{GAP}(the same message)", "dim")
        else:
            yield from (Text.assemble(text(_QUOTE, "dim"), each) for each in said)
        said_before = said
    if any(failure.pod_gone for failure in failures):
        yield from (text(line, "dim") for line in wrapped(_GONE_MEANS, width))


def _cells(failure: Failure) -> tuple[str, ...]:
    # That is how a Job gives up unless something else is said.
    is_usual = failure.reason and failure.job_reason == "BackoffLimitExceeded"
    reasons = dict.fromkeys(filter(None, (failure.reason, "" if is_usual else failure.job_reason)))
    clock = time.strftime("%X", time.localtime(seconds_of(failure.time) or 0))
    return (
        (failure.job or failure.pod) + _GONE * failure.pod_gone,
        failure.container or figure(None),
        figure(failure.exit_code),
        ", ".join(reasons) or figure(None),
        f"{clock} ({duration(failure.age_seconds)} ago)",
    )


def _listed(cells: Sequence[str]) -> Text:
    """A row for a screen that is too narrow for the table."""
    name, container, code, reason, when = cells
    how = f"{GAP}{reason}, exit code {code}, container {container}"
    return Text("\n").join([text(f"{name}{GAP}{when}"), text(how)])


def _quoted(message: str, width: int) -> list[str]:
    room = max(min(width or _WIDEST_LINE, _WIDEST_LINE) - len(_QUOTE), 10)
    given = (safe(line.rstrip().expandtabs(4)) for line in message.split("\n"))
    shown = [part for line in given if line for part in chop_cells(line, room)]
    if (left_out := len(shown) - _FIRST_LINES - _LAST_LINES) > 1:
        shown[_FIRST_LINES:-_LAST_LINES] = [f"… {counted(left_out, 'more line')} with -o json"]
    return shown
