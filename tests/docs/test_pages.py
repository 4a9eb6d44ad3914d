"""What holds for every page."""

import re

import pytest
import yaml

from tests.support.cli import jobtide
from tests.support.examples import ROOT
from tests.support.manifests import merged
from tests.support.manual import blocks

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


def test_the_readmes_manifests_are_valid():
    manifests = blocks(README.read_text(), "yaml")
    codes = [jobtide("validate", "--strict", "-", stdin=each).exit_code for each in manifests]
    assert codes == [0]


def test_each_excerpt_of_the_scaled_object_guide_fits_its_first_manifest():
    page = (ROOT / "docs/guides/scaledobjects.md").read_text()
    first, *excerpts = map(yaml.safe_load, blocks(page, "yaml"))
    for excerpt in [{}, *excerpts]:
        result = jobtide("validate", "--strict", "-", stdin=yaml.dump(merged(first, excerpt)))
        assert result.exit_code == 0, result.output


@pytest.mark.parametrize(
    ("page", "language", "example"),
    [
        ("guides/writing-a-worker.md", "python", "worker/worker.py"),
        ("guides/busy-pods.md", "python", "busy-worker/worker.py"),
        ("recipes/ci-runners.md", "yaml", "github-runner.yaml"),
        ("recipes/gpu-kueue.md", "yaml", "gpu-kueue.yaml"),
        ("recipes/postgresql.md", "yaml", "postgresql/postgresql-table.yaml"),
    ],
)
def test_an_excerpt_is_as_in_its_example(page, language, example):
    excerpt = blocks((ROOT / "docs" / page).read_text(), language)[-1]
    assert " ".join(excerpt.split()) in " ".join((ROOT / "examples" / example).read_text().split())


def test_the_pages_that_the_chart_and_the_examples_name_exist():
    files = [file for top in ("charts", "examples") for file in (ROOT / top).rglob("*.*")]
    text = b"".join(file.read_bytes() for file in files)
    named = {name.decode() for name in re.findall(rb"docs/[\w/-]+\.md", text)}
    assert named
    assert {name for name in named if not (ROOT / name).exists()} == set()
