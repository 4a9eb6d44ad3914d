"""What the server says of a dry run, made the same for every try."""

import re

from jobtide.manifests.problems import Problem
from jobtide.scaledjob.kube.dry_run import _steady


def test_only_the_generated_name_is_hidden_and_no_pattern_is_kept_for_it(monkeypatch):
    said = Problem("spec", 'Job "work.v2-x7k2p" is invalid: "other-x7k2p" is not "work.v2-bcdfgh"')
    with monkeypatch.context() as patch:
        patch.delattr(re, "_compile")
        (steady,) = _steady([said], "work.v2-")
    assert steady.message == 'Job "work.v2-…" is invalid: "other-x7k2p" is not "work.v2-bcdfgh"'
