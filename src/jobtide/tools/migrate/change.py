"""What is to happen to one object, and what its owner should know."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from jobtide.api.triggers import TriggerSpec
from jobtide.manifests.fields import Steps, field_path
from jobtide.manifests.files import Document, Finding, Severity
from jobtide.manifests.placeholders import has_placeholder
from jobtide.manifests.problems import Problem, SpecError
from jobtide.manifests.values import value_at
from jobtide.tools.migrate.edits import Edit, Put, Remove, apply


class Change:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.manifest = document.node.plain()
        """The object after the edits so far."""
        self.edits: list[Edit] = []
        self.findings: list[Finding] = []
        self.grants: list[Problem] = []
        """What the operator's policy must allow if jobtide is to use the object."""
        self.triggers: list[TriggerSpec] = []
        """After the edits; those whose type is known."""
        self.lost_hpa = ""
        """The name of an HPA that KEDA made for the object, and jobtide will not."""
        self.has_patched_scaling = False
        """Whether some build has other triggers or another strategy than this file shows."""

    def edit(self, edit: Edit) -> None:
        apply(edit, self.manifest)
        self.edits.append(edit)

    def put(self, field: str, text: str, comment: str = "") -> None:
        """The field's parent is added if need be. Raises SpecError."""
        if has_placeholder(self.value(field)):
            raise SpecError([Problem(field, f"holds a placeholder, but must become {text}")])
        parent, _, key = field.rpartition(".")
        if not parent or isinstance(self.value(parent), dict):
            self.edit(Put((*self.steps(parent), key), text, comment))
        elif has_placeholder(self.value(parent)):
            raise SpecError([Problem(parent, f"is a placeholder, but needs {key}: {text}")])
        else:
            outer, _, name = parent.rpartition(".")
            self.edit(Put((*self.steps(outer), name), {key: text}, comment))

    def value(self, field: str) -> Any:
        """As it was written, or None."""
        steps = self.steps(field)
        return self.document.node.child(*steps).plain() if field_path(steps) == field else None

    def certain(self, problems: Iterable[Problem]) -> list[Problem]:
        """Without those about a value that is still to be filled in."""
        return [p for p in problems if not any(map(has_placeholder, self._values(p.field)))]

    def _values(self, field: str) -> tuple[Any, Any]:
        """Before the edits and after them, since its key may have been renamed."""
        return self.value(field), value_at(self.manifest, field)

    def comment_out(self, field: str, why: str) -> None:
        """Turn a field into a comment, or drop it where the text has no room for one."""
        self.edit(Remove(self.steps(field)))
        self.tell(field, f"taken out: {why}")

    def steps(self, field: str) -> Steps:
        return tuple(self.document.steps(field))

    def tell(self, field: str, message: str, severity: Severity = "note") -> None:
        self.findings.append(self.document.finding(Problem(field, message), severity))

    def skip(self, problems: list[Problem], severity: Severity = "error") -> None:
        """Leave the object as it is."""
        self.manifest, self.edits, self.findings = self.document.manifest, [], []
        for problem in problems:
            self.tell(problem.field, f"left as it is: {problem.message}", severity)
