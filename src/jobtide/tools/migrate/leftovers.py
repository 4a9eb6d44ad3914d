"""Mentions of KEDA's names that `migrate` cannot change, since it cannot tell what they mean."""

from __future__ import annotations

import re
from collections.abc import Iterator

from jobtide.api.groups import JOBTIDE, KEDA, KEDA_V1
from jobtide.manifests.files import Finding, SourceFile

# The group by itself, and not as part of a label, an annotation or a link.
_GROUP = re.compile(r"(?<![\w./-])(scaledjobs?\.)?keda\.sh(/v1alpha1)?(?![\w/-])|kind: ScaledJob\b")
_OLD_LABEL = (
    f"new Jobs and pods have the label {JOBTIDE.name_label}, not {KEDA.name_label}; if this"
    " selects them, change it"
)


def old_labels(source: SourceFile) -> Iterator[Finding]:
    for found in re.finditer(re.escape(KEDA.name_label), source.text):
        yield source.finding(source.line(found.start()), _OLD_LABEL, "warning")


def old_groups(source: SourceFile) -> Iterator[Finding]:
    """In objects of other kinds, such as a Role, or Flux's or Argo CD's patches."""
    for document in source.documents:
        is_other = document.group not in (KEDA.name, KEDA_V1, JOBTIDE.name)
        found = _GROUP.search(source.text, document.node.start, document.node.end)
        if found and is_other and document.kind != "CustomResourceDefinition":
            yield Finding(
                severity="warning",
                file=source.name,
                line=source.line(found.start()),
                object=str(document),
                message=f"is left as it is; where it means a migrated object, change {KEDA.name} to"
                f" {JOBTIDE.name}, and keep includesHeld in any trigger that it patches in",
            )
