"""One object on one screen: its state, its readings, the decision, and what to do."""

from __future__ import annotations

import re
from collections.abc import Iterator

from rich.text import Text

from jobtide.cli import explain_failures, explain_scaled_job, explain_scaled_object
from jobtide.cli.columns import (
    UNKNOWN,
    duration,
    echo_notes,
    figure,
    state_style,
    table,
    text,
    wrapped,
)
from jobtide.cli.output import console
from jobtide.controller.explanation import Listing, Trigger
from jobtide.scaledjob.explanation import model as scaledjob
from jobtide.tools.explain.kinds import Explanation

_LABEL_WIDTH = 10
# With less room than this beside it, a long label gets a line of its own.
_NARROWEST_PROSE = 50
_BEFORE_COMMAND = re.compile(r"(?<=:) (?=kubectl |jobtide )")


def show(listing: Listing[Explanation]) -> None:
    terminal = console()
    width = terminal.width if terminal.is_terminal else 0
    blocks = [block for item in listing.items for block in _blocks(item, width) if block]
    terminal.print(Text("\n\n").join(Text("\n").join(block) for block in blocks), soft_wrap=True)
    echo_notes(listing.notes)


def _blocks(item: Explanation, width: int) -> Iterator[list[Text]]:
    if isinstance(item, scaledjob.Explanation):
        settings, facts = explain_scaled_job.settings(item), explain_scaled_job.facts(item)
        tables = [_triggers(item.triggers, "PER JOB", width), explain_scaled_job.slots(item)]
    else:
        settings, facts = explain_scaled_object.settings(item), explain_scaled_object.facts(item)
        tables = [_triggers(item.triggers, "" if item.formula else "TARGET", width)]
    if item.polling_interval_seconds:
        settings.append(f"polls every {figure(item.polling_interval_seconds)} s")
    name = "/".join(filter(None, (item.namespace, item.name)))
    title = _title(name, ", ".join(filter(None, settings)), width)
    yield [*title, *_labelled(item.state, item.why, width, f"bold {state_style(item.state)}")]
    yield from tables
    yield [line for label, fact in facts for line in _labelled(label, fact, width)]
    yield list(explain_failures.lines(item.failures or (), width))
    for finding in item.findings:
        lines = [] if finding.message == item.why else _labelled("Also", finding.message, width)
        yield lines + _advice(finding.advice, width)


def _title(name: str, settings: str, width: int) -> list[Text]:
    line = text(name, "bold") + text(f"  {settings}", "dim not bold")
    if not width or line.cell_len <= width:
        return [line]
    return [text(name, "bold"), *(text(part, "dim") for part in wrapped(settings, width))]


def _triggers(triggers: tuple[Trigger, ...], target: str, width: int) -> list[Text]:
    """`target` is the title of that column, or empty to leave it out."""
    if not triggers:
        return []
    if all(trigger.age_seconds is None for trigger in triggers):
        words = {True: "yes", False: "no", None: UNKNOWN}
        rows = [(trigger.name, trigger.type, words[trigger.active]) for trigger in triggers]
        return table(("TRIGGER", "TYPE", "ACTIVE"), rows)
    numbers = ["COUNT", "WAITING", "HELD", *[target] * bool(target)]
    titles = ("TRIGGER", *numbers, "READ", "WAKE-UP")
    readings = [_reading(trigger, len(numbers)) for trigger in triggers]
    lines = table(titles, readings, right=numbers)
    if width and max(line.cell_len for line in lines) > width:
        return table(titles[:-1], (cells[:-1] for cells in readings), right=numbers)
    return lines


def _reading(trigger: Trigger, columns: int) -> tuple[str | Text, ...]:
    numbers = map(figure, (trigger.count, trigger.waiting, trigger.held, trigger.target)[:columns])
    read = "not yet" if trigger.age_seconds is None else f"{duration(trigger.age_seconds)} ago"
    if trigger.error:
        return trigger.name, *numbers, text(f"failed {read}", "red"), ""
    polls = trigger.wakeup.startswith("polling only")
    return trigger.name, *numbers, read, "polling only" if polls else trigger.wakeup


def _advice(advice: str, width: int) -> list[Text]:
    """A command at its end gets a line of its own, which stays whole so that it can be copied."""
    prose, *command = _BEFORE_COMMAND.split(advice, maxsplit=1) if width else [advice]
    lines = _labelled("To do", prose, width, "bold cyan")
    return lines + [text(" " * _LABEL_WIDTH + each) for each in command]


def _labelled(label: str, words: str, width: int, style: str = "dim") -> list[Text]:
    indent = max(_LABEL_WIDTH, len(label) + 2)
    if indent > _LABEL_WIDTH and 0 < width < indent + _NARROWEST_PROSE:
        return [text(label, style), *_labelled("", words, width)]
    lines = wrapped(words, width and max(width - indent, 20))
    heads = [text(label.ljust(indent), style), *[Text(" " * indent)] * len(lines)]
    return [Text.assemble(head, line) for head, line in zip(heads, lines, strict=False)]
