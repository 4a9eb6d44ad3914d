"""The annotation that carries jobtide's own settings past CRDs that would prune them."""

from __future__ import annotations

from collections.abc import Mapping

from jobtide.api.groups import OPTIONS_ANNOTATION
from jobtide.manifests.problems import Problem, SpecError
from jobtide.manifests.yaml_tree import Tree

OPTIONS_FIELD = f"metadata.annotations.{OPTIONS_ANNOTATION}"
# Parsing takes about 10 ms for each KiB, while other ScaledJobs wait.
_LONGEST = 8192


def read_options(annotations: Mapping[str, str]) -> object:
    """The annotation's YAML as JSON values. Raises SpecError."""
    if OPTIONS_ANNOTATION not in annotations:
        return {}
    if (size := len(annotations[OPTIONS_ANNOTATION])) > _LONGEST:
        raise SpecError([Problem(OPTIONS_FIELD, f"has {size} characters; use at most {_LONGEST}")])
    tree = Tree(annotations[OPTIONS_ANNOTATION])
    faults = [str(fault) for fault in tree.errors]
    if len(tree.roots) > 1:
        faults.append("holds several YAML documents; merge them into one")
    if faults:
        raise SpecError(Problem(OPTIONS_FIELD, fault) for fault in faults)
    return tree.roots[0].plain() if tree.roots else {}
