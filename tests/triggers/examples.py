"""The triggers that docs/custom-triggers.md shows, installed for one test."""

import contextlib
import re
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest

from jobtide.triggers import catalog

PAGE = Path(__file__).parents[2] / "docs/custom-triggers.md"


def example(words):
    """The block of code that has these words."""
    [found] = [b for b in re.findall(r"```\w+\n(.*?)```", PAGE.read_text(), re.S) if words in b]
    return found


@contextlib.contextmanager
def installed(type, source, name, folder):
    (folder / f"example_{type}.py").write_text(source)
    point = EntryPoint(type, f"example_{type}:{name}", "jobtide.triggers")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        patch.setitem(catalog._entry_points(), type, point)
        yield
