import re
import tomllib

from deploy.generate import generated
from jobtide import __version__
from tests.support.chart import CHART, ROOT, helm


def test_generated_files_are_current():
    stale = [str(path.relative_to(ROOT)) for path, text in generated() if path.read_text() != text]
    assert stale == [], "run `make manifests`"


def test_the_chart_passes_helms_linter():
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART)


def test_the_image_has_every_extra_that_the_operator_can_use():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = re.search(r"ARG EXTRAS=(.*)", (ROOT / "Dockerfile").read_text())[1]
    assert set(extras.split(",")) == set(project["optional-dependencies"]) - {"all", "dev", "plot"}


def test_the_manual_builds_the_tag_that_the_chart_asks_for():
    tags = re.findall(r"\$IMAGE:([\w.+-]+)", (ROOT / "docs/guides/install.md").read_text())
    assert set(tags) == {__version__}
