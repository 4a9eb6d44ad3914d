"""The annotation that carries jobtide's own settings past CRDs that would prune them."""

from __future__ import annotations

import functools
from collections.abc import Mapping

from jobtide.api.groups import OPTIONS_ANNOTATION
from jobtide.manifests.problems import Problem, SpecError
from jobtide.manifests.text import TextError
from jobtide.manifests.yaml_tree import load

OPTIONS_FIELD = f"metadata.annotations.{OPTIONS_ANNOTATION}"
# Parsing takes about 10 ms for each KiB, while other ScaledJobs wait.
_LONGEST = 8192
# A fleet has few different ones. Nothing may change what this returns.
_load = functools.lru_cache(32)(load)


def read_options(annotations: Mapping[str, str]) -> object:
    """The annotation's YAML as JSON values. Raises SpecError."""
    if OPTIONS_ANNOTATION not in annotations:
        return {}
    if (size := len(annotations[OPTIONS_ANNOTATION])) > _LONGEST:
        raise SpecError([Problem(OPTIONS_FIELD, f"has {size} characters; use at most {_LONGEST}")])
    try:
        return _load(annotations[OPTIONS_ANNOTATION])
    except TextError as error:
        raise SpecError([Problem(OPTIONS_FIELD, error.message)]) from None
