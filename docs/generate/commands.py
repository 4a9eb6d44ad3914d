"""Every command, argument and flag, from the Typer app."""

import inspect
import re

import typer.main

from docs.generate.markdown import code, plain, table
from jobtide.cli.app import app

INTRO = """
Every command also takes `-h` or `--help`, and runs as `kubectl jobtide` too.
[The operator](operator.md) lists the environment variables, and says how a kubeconfig is read.
"""


def blocks():
    yield "# Commands"
    yield INTRO
    root = typer.main.get_command(app)
    commands = {f"jobtide {name}": command for name, command in sorted(root.commands.items())}
    for name, command in ({"jobtide": root} | commands).items():
        yield f"## {name}"
        yield from map(plain, inspect.cleandoc(command.help).split("\n\n"))
        context = command.make_context(name, [], resilient_parsing=True)
        records = filter(None, (each.get_help_record(context) for each in command.params))
        if rows := [row(*record) for record in records]:
            yield table(["Argument or flag", "Default", "Meaning"], rows)


def row(usage, text):
    """From a line of `--help`, whose text may end in notes such as `[default: 30; x>=1]`."""
    meaning, notes = re.fullmatch(r"(?s)(.*?)(?:(?:^|  )\[(.*)\])?", text).groups("")
    notes = dict(re.findall(r"(default|env var): ([^;]*)", notes))
    if variable := notes.get("env var"):
        meaning += f" `{variable}` sets it too."
    default = notes.get("default", "")
    # A default in brackets is a description, and any other is the value itself.
    default = plain(default[1:-1]) if default.startswith("(") else default and code(default)
    return [code(usage), default, plain(meaning)]
