"""What holds for every page."""

import re

import pytest

from tests.support.cli import jobtide
from tests.support.examples import ROOT

README, INDEX = ROOT / "README.md", ROOT / "docs/README.md"
BESIDE_README = [ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", INDEX]
MANUAL = sorted(set(ROOT.glob("docs/**/*.md")) - {INDEX})
PAGES = [README, *BESIDE_README, *MANUAL]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    """Each target in the repository, with its anchor."""
    found = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text())
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target)


@pytest.mark.parametrize(("index", "pages"), [(README, BESIDE_README), (INDEX, MANUAL)])
def test_the_readme_and_the_index_list_every_page(index, pages):
    assert set(pages) - {target for target, _ in links(index)} == set()


def test_the_readmes_manifest_is_valid():
    (manifest,) = re.findall(r"```yaml\n(.*?)```", README.read_text(), re.DOTALL)
    assert jobtide("validate", "--strict", "-", stdin=manifest).exit_code == 0
