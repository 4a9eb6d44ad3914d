"""What an operator knows of a ScaledJob's edits: was the template changed under `immediate`?

An object shows which rollout is asked for now, never which was asked for when its template
changed. That is known only from the versions on both sides of the change.
"""

from __future__ import annotations

import msgspec

from jobtide.api.scaledjob.model import Version


class Edits(msgspec.Struct, frozen=True, gc=False):
    """Both fields are dropped once a rollout other than `immediate` is seen."""

    first: Version | None = None
    """The version that the operator found, while its template lasts. Only the marks on a Job can
    tell how that template came."""
    deployed_at: int = 0
    """The generation that brought the current template, if it is known to have asked for
    `immediate`."""


def first_seen(version: Version) -> Edits:
    return Edits(first=version if version.rollout == "immediate" else None)


def after_edit(edits: Edits, before: Version, after: Version, *, watched: bool) -> Edits:
    """`watched` says that no other version came between the two."""
    if after.rollout != "immediate":
        return Edits()
    # A hash can differ with no edit, when a CRD gains a default.
    if after.revision == before.revision or after.generation == before.generation:
        return edits
    if watched or deployed_since(standing(before), after):
        return Edits(deployed_at=after.generation)
    return Edits()


def standing(version: Version) -> str:
    """A note that `immediate` stood at this version, for `deployed_since`; or nothing.

    An annotation can be changed and changed back with no trace, so one vouches for no later time.
    """
    if version.rollout != "immediate" or version.rollout_source == "annotation":
        return ""
    return f"{version.rollout_source}/{version.revision}/{version.generation}"


def deployed_since(note: str, after: Version) -> bool:
    """Whether the template changed under `immediate` while nobody watched.

    It did if `spec` was edited exactly once, and the same setting asks for it on both sides.
    """
    source, _, rest = note.partition("/")
    revision, _, generation = rest.partition("/")
    once = generation == str(after.generation - 1)
    same_rollout = after.rollout == "immediate" and source == after.rollout_source
    return once and same_rollout and revision != after.revision
