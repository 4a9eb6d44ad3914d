"""Mentions of KEDA's names that `migrate` cannot change, since it cannot tell what they mean."""

from __future__ import annotations

import re
from collections.abc import Iterator, Set

from jobtide.api.groups import JOBTIDE, KEDA, KEDA_V1
from jobtide.manifests.files import Document, Finding, SourceFile

# The group by itself, and not as part of a label, an annotation or a link.
_GROUP = re.compile(
    r"(?<![\w./-])(scaled(job|object)s?\.)?keda\.sh(/v1alpha1)?(?![\w/-])"
    r"|kind: Scaled(Job|Object)\b"
)
_HPA = re.compile(r"keda-hpa-[a-z0-9.-]{0,253}[a-z0-9]")
_OLD_LABEL = (
    f"new Jobs and pods have the label {JOBTIDE.name_label}, not {KEDA.name_label}; if this"
    " selects them, change it"
)


def old_labels(source: SourceFile) -> Iterator[Finding]:
    for found in re.finditer(re.escape(KEDA.name_label), source.text):
        yield source.finding(source.line(found.start()), _OLD_LABEL, "warning")


def old_hpas(source: SourceFile, names: Set[str]) -> Iterator[Finding]:
    """As in an alert."""
    for document in _others(source) if names else ():
        for word in _HPA.finditer(source.text, document.node.start, document.node.end):
            if word[0] in names:
                message = f"the HPA {word[0]} goes with the old ScaledObject; change this"
                yield source.finding(source.line(word.start()), message, "warning")


def _others(source: SourceFile) -> Iterator[Document]:
    ours = (KEDA.name, KEDA_V1, JOBTIDE.name)
    documents = (each for each in source.documents if each.group not in ours)
    return (each for each in documents if each.kind != "CustomResourceDefinition")


def old_groups(source: SourceFile) -> Iterator[Finding]:
    """In objects of other kinds, such as a Role, or Flux's or Argo CD's patches."""
    for document in _others(source):
        if found := _GROUP.search(source.text, document.node.start, document.node.end):
            yield Finding(
                severity="warning",
                file=source.name,
                line=source.line(found.start()),
                object=str(document),
                message=f"is left as it is; where it means a migrated object, change {KEDA.name} to"
                f" {JOBTIDE.name}, and keep includesHeld in any trigger that it patches in",
            )
