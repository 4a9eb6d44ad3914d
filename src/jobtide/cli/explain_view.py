"""One ScaledJob on one screen: its state, readings and Jobs, the decision, and what to do."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator

from rich.text import Text

from jobtide.cli.columns import UNKNOWN, echo_notes, figure, state_style, table, text
from jobtide.cli.output import console, counted, safe
from jobtide.scaledjob.explanation.model import Explanation, Listing, Trigger

_LABEL_WIDTH = 10
_MOST_NAMED = 10
_SLOTS = ("STARTING", "RUNNING", "TERMINATING")


def show(listing: Listing[Explanation]) -> None:
    terminal = console()
    width = terminal.width if terminal.is_terminal else 0
    blocks = [block for item in listing.items for block in _blocks(item, width) if block]
    terminal.print(Text("\n\n").join(Text("\n").join(block) for block in blocks), soft_wrap=True)
    echo_notes(listing.notes)


def _blocks(item: Explanation, width: int) -> Iterator[list[Text]]:
    title = text(f"{item.namespace}/{item.name}", "bold") + text(
        f"  {_settings(item)}", "dim not bold"
    )
    yield [title, *_labelled(item.state, item.why, width, f"bold {state_style(item.state)}")]
    yield _triggers(item.triggers)
    yield _slots(item)
    yield [line for label, fact in _facts(item) for line in _labelled(label, fact, width)]
    for finding in item.findings:
        lines = [] if finding.message == item.why else _labelled("Also", finding.message, width)
        yield lines + _labelled("To do", finding.advice, width, "bold cyan")


def _settings(item: Explanation) -> str:
    parts = (
        item.group,
        item.strategy and f"strategy {item.strategy}",
        item.rollout and f"{item.rollout} rollout",
        item.polling_interval_seconds and f"polls every {figure(item.polling_interval_seconds)} s",
    )
    return ", ".join(part for part in parts if part)


def _triggers(triggers: tuple[Trigger, ...]) -> list[Text]:
    if not triggers:
        return []
    if all(trigger.age_seconds is None for trigger in triggers):
        words = {True: "yes", False: "no", None: UNKNOWN}
        rows = [(trigger.name, trigger.type, words[trigger.active]) for trigger in triggers]
        return table(("TRIGGER", "TYPE", "ACTIVE"), rows)
    numbers = ("COUNT", "WAITING", "HELD", "PER JOB")
    return table(("TRIGGER", *numbers, "READ", "WAKE-UP"), map(_reading, triggers), right=numbers)


def _reading(trigger: Trigger) -> tuple[str | Text, ...]:
    numbers = map(figure, (trigger.count, trigger.waiting, trigger.held, trigger.target))
    read = "not yet" if trigger.age_seconds is None else f"{_age(trigger.age_seconds)} ago"
    if trigger.error:
        return trigger.name, *numbers, text(f"failed {read}", "red"), ""
    polls = trigger.wakeup.startswith("polling only")
    return trigger.name, *numbers, read, "polling only" if polls else trigger.wakeup


def _slots(item: Explanation) -> list[Text]:
    rows = [(f"{r.revision[:10]} {r.role}".strip(), r.slots) for r in item.revisions]
    if not rows and item.slots and item.slots.total:
        rows = [("all", item.slots)]
    cells = [(name, *map(str, (s.starting, s.running, s.terminating))) for name, s in rows]
    return table(("REVISION", *_SLOTS), cells, right=_SLOTS) if rows else []


def _facts(item: Explanation) -> Iterator[tuple[str, str]]:
    if decision := item.decision:
        jobs = counted(decision.wanted, "more Job") if decision.wanted else "no more Jobs"
        yield "Decision", f"Wants {jobs} ({_age(decision.age_seconds)} ago): {decision.arithmetic}"
    elif item.backlog is not None:
        yield "Backlog", figure(item.backlog)
    in_use = figure(item.slots.total if item.slots else None)
    most = "" if item.max_replica_count is None else f" of {item.max_replica_count}"
    least = f", minimum {item.min_replica_count}" if item.min_replica_count else ""
    yield "Slots", f"{in_use}{most} in use{least}"
    if item.busy_jobs is not None:
        more = len(item.busy_jobs) - _MOST_NAMED
        names = ", ".join(item.busy_jobs[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
        yield "Busy", names or "no Job is named by a trigger as holding work"
    if counts := item.counts:
        refused = f", {counts.refused} refused by Kubernetes" if counts.refused else ""
        ended = f"{counts.succeeded} succeeded, {counts.failed} failed"
        yield "Jobs", f"{counts.created} created, {ended}{refused} since this operator took over"


def _labelled(label: str, words: str, width: int, style: str = "dim") -> list[Text]:
    """Wrapped under a label, except for a command, which must stay whole to be copied."""
    indent = max(_LABEL_WIDTH, len(label) + 2)
    prose, colon, command = safe(words).partition(": kubectl ")
    lines = [safe(words)] if words else []
    if width:
        lines = textwrap.wrap(
            prose + colon[:1],
            max(width - indent, 20),
            break_long_words=False,
            break_on_hyphens=False,
        )
        lines += [f"kubectl {command}"] if command else []
    heads = [text(label.ljust(indent), style), *[Text(" " * indent)] * len(lines)]
    return [Text.assemble(head, line) for head, line in zip(heads, lines, strict=False)]


def _age(seconds: float) -> str:
    if seconds < 120:
        return f"{round(seconds, 1 if seconds < 10 else 0):g} s"
    return f"{seconds // 60:.0f} min" if seconds < 7200 else f"{seconds // 3600:.0f} h"
