"""One object on one screen: its state, its readings, the decision, and what to do."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator

from rich.text import Text

from jobtide.cli import explain_scaled_job, explain_scaled_object
from jobtide.cli.columns import UNKNOWN, duration, echo_notes, figure, state_style, table, text
from jobtide.cli.output import console, safe
from jobtide.controller.explanation import Listing, Trigger
from jobtide.scaledjob.explanation import model as scaledjob
from jobtide.tools.explain.kinds import Explanation

_LABEL_WIDTH = 10


def show(listing: Listing[Explanation]) -> None:
    terminal = console()
    width = terminal.width if terminal.is_terminal else 0
    blocks = [block for item in listing.items for block in _blocks(item, width) if block]
    terminal.print(Text("\n\n").join(Text("\n").join(block) for block in blocks), soft_wrap=True)
    echo_notes(listing.notes)


def _blocks(item: Explanation, width: int) -> Iterator[list[Text]]:
    if isinstance(item, scaledjob.Explanation):
        settings, facts = explain_scaled_job.settings(item), explain_scaled_job.facts(item)
        tables = [_triggers(item.triggers, "PER JOB"), explain_scaled_job.slots(item)]
    else:
        settings, facts = explain_scaled_object.settings(item), explain_scaled_object.facts(item)
        tables = [_triggers(item.triggers, "" if item.formula else "TARGET")]
    if item.polling_interval_seconds:
        settings.append(f"polls every {figure(item.polling_interval_seconds)} s")
    title = text(f"{item.namespace}/{item.name}", "bold")
    title += text(f"  {', '.join(filter(None, settings))}", "dim not bold")
    yield [title, *_labelled(item.state, item.why, width, f"bold {state_style(item.state)}")]
    yield from tables
    yield [line for label, fact in facts for line in _labelled(label, fact, width)]
    for finding in item.findings:
        lines = [] if finding.message == item.why else _labelled("Also", finding.message, width)
        yield lines + _labelled("To do", finding.advice, width, "bold cyan")


def _triggers(triggers: tuple[Trigger, ...], target: str) -> list[Text]:
    """`target` is the title of that column, or empty to leave it out."""
    if not triggers:
        return []
    if all(trigger.age_seconds is None for trigger in triggers):
        words = {True: "yes", False: "no", None: UNKNOWN}
        rows = [(trigger.name, trigger.type, words[trigger.active]) for trigger in triggers]
        return table(("TRIGGER", "TYPE", "ACTIVE"), rows)
    numbers = ["COUNT", "WAITING", "HELD", *[target] * bool(target)]
    readings = (_reading(trigger, len(numbers)) for trigger in triggers)
    return table(("TRIGGER", *numbers, "READ", "WAKE-UP"), readings, right=numbers)


def _reading(trigger: Trigger, columns: int) -> tuple[str | Text, ...]:
    numbers = map(figure, (trigger.count, trigger.waiting, trigger.held, trigger.target)[:columns])
    read = "not yet" if trigger.age_seconds is None else f"{duration(trigger.age_seconds)} ago"
    if trigger.error:
        return trigger.name, *numbers, text(f"failed {read}", "red"), ""
    polls = trigger.wakeup.startswith("polling only")
    return trigger.name, *numbers, read, "polling only" if polls else trigger.wakeup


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
