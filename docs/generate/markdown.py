"""Tables and inline text."""

import re


def code(*names):
    return ", ".join(f"`{name}`" for name in names)


def plain(text):
    """Prose from the source on one line, with nothing outside backticks taken for markup."""
    parts = " ".join(text.split()).split("`")
    parts[::2] = (re.sub(r"[*<]", r"\\\g<0>", part) for part in parts[::2])
    return "`".join(parts)


def table(head, rows):
    def line(cells):
        return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"

    return "\n".join([line(head), "|---" * len(head) + "|", *map(line, rows)])
