"""The manifests in examples/."""

from pathlib import Path

import pytest

from jobtide.manifests.files import read_sources

ROOT = Path(__file__).parents[2]
_SOURCES = read_sources(sorted(ROOT.glob("examples/**/*.yaml")))


def is_local(source):
    return "type: directory" in source.text


def each_example(*, cluster_only=False):
    sources = [source for source in _SOURCES if not (cluster_only and is_local(source))]
    return pytest.mark.parametrize("example", sources, ids=lambda source: Path(source.name).name)
