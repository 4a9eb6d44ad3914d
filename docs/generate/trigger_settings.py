"""Every key of every trigger type, from the types' own settings."""

from docs.generate.markdown import code, plain, table
from jobtide.triggers.catalog import load, trigger_types
from jobtide.triggers.settings import Duration, all_fields, unwrap
from jobtide.triggers.values import accepts

INTRO = """
Keys in **bold** are required. *From* lists where a value is looked up, and the first that is not
empty wins: **M** is the trigger's metadata, **A** is a parameter of its TriggerAuthentication, and
**E** is the worker's variable named by the metadata key with `FromEnv` added.
[Triggers](triggers.md) says what each type counts, and describes the keys that all types have.
"""


def blocks():
    yield "# Trigger settings"
    yield INTRO
    types = {}
    for name in trigger_types():
        if load(name).__module__.startswith("jobtide."):
            types.setdefault(section(load(name)), []).append(name)
    for text, names in types.items():
        yield f"## {', '.join(names)}"
        yield text


def section(trigger):
    fields = sorted(all_fields(trigger.settings_type), key=lambda field: not field.required)
    needs = f"Needs `jobtide[{trigger.extra}]`.\n\n" if trigger.extra else ""
    return needs + table(["Key", "From", "Takes", "Default", "Meaning"], map(row, fields))


def row(field):
    names = code(*field.names)
    return [
        f"**{names}**" if field.required else names,
        "".join(place.value for place in field.key.places),
        accepts(field.type),
        default(field),
        plain(field.key.doc),
    ]


def default(field):
    value = field.default
    if field.required or value in (None, "", ()):
        return ""
    if isinstance(value, bool):
        return code(str(value).lower())
    if isinstance(value, tuple):
        return code(",".join(map(str, value)))
    return code(f"{value:g}s" if unwrap(field.type)[0] is Duration else value)
