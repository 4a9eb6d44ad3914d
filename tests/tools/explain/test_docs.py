"""docs/guides/operations.md names all that there is."""

import re
from pathlib import Path

import pytest

from jobtide.operator.scrape import Scraper
from tests.support.cli import jobtide
from tests.tools.explain.reports import operator_with, report

ROOT = Path(__file__).parents[3]
PAGE = (ROOT / "docs" / "guides" / "operations.md").read_text()


async def test_the_metrics_are_those_that_are_served():
    text = (await Scraper().scrape(operator_with(report()))).decode()
    served = set(re.findall(r"# TYPE ((?:jobtide|keda)_\w+)", text))
    assert set(re.findall(r"`((?:jobtide|keda)_\w+)`", PAGE)) == served


def test_the_alerts_are_those_that_are_shipped():
    rules = (ROOT / "deploy" / "monitoring" / "alerts.yaml").read_text()
    assert set(re.findall(r"`(Jobtide\w+)`", PAGE)) == set(re.findall(r"alert: (\w+)", rules))


@pytest.mark.parametrize("command", ["operator", "explain", "top"])
def test_every_flag_is_there(command):
    flags = re.findall(r"^  (--?[\w-]+)", jobtide(command, "--help").stdout, re.MULTILINE)
    assert {flag for flag in flags if f"`{flag}" not in PAGE} == {"-h"}
