"""Which module makes which page."""

from pathlib import Path

from docs.generate import commands, fields, metrics, trigger_settings

_REFERENCE = Path(__file__).parents[1] / "reference"
_NOTICE = "<!-- Generated from the source by `make docs`. -->"

PAGES = {
    _REFERENCE / "commands.md": commands,
    _REFERENCE / "fields.md": fields,
    _REFERENCE / "metrics.md": metrics,
    _REFERENCE / "trigger-settings.md": trigger_settings,
}


def text_of(path):
    title, *blocks = (block.strip() for block in PAGES[path].blocks())
    return "\n\n".join([title, _NOTICE, *blocks]) + "\n"
