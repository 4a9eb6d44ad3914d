"""Values of options that several commands take."""

from enum import StrEnum

from jobtide.cli.output import fail

# The API server stores JSON up to 10,000 levels deep, and one such object must not fail a list.
RECURSION_LIMIT = 12_000


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


def parse_groups(text: str) -> tuple[str, ...]:
    from jobtide.api.groups import GROUPS

    names = tuple(dict.fromkeys(name.strip() for name in text.split(",") if name.strip()))
    if unknown := [name for name in names if name not in GROUPS]:
        fail(f"--groups: got {unknown[0]!r}; use {' or '.join(GROUPS)}, or both with a comma")
    return names
