import re

from jobtide import __version__
from tests.support.examples import ROOT


def test_the_upgrade_leads_to_an_image_tag_that_no_node_has_yet():
    """Under the old tag, a node would start the old image with the new chart's flags."""
    text = (ROOT / "CHANGELOG.md").read_text()
    new, old = re.search(r"(?m)^## (.*)\n\nTo upgrade from ([\d.]+),", text).groups()
    assert new == __version__ != old
