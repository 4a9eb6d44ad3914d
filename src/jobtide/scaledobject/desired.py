"""What a ScaledObject asks for, whether or not it is valid."""

from __future__ import annotations

import msgspec

from jobtide.api.scaledobject.model import Pause, ScaledObject
from jobtide.api.scaledobject.names import CHECK_FAILED
from jobtide.api.scaledobject.parse import check_pause, parse_scaled_object
from jobtide.api.status import NotReady
from jobtide.manifests.fields import Checker
from jobtide.manifests.problems import SpecError
from jobtide.manifests.values import Manifest


class DesiredState(msgspec.Struct, frozen=True, kw_only=True):
    generation: int
    scaled_object: ScaledObject | None
    pause: Pause
    not_ready: NotReady | None
    """Set when the spec is invalid or the ScaledObject is held back."""
    leaving: bool
    """It is being deleted, and has the first count to put back."""

    @property
    def retry(self) -> str:
        return self.scaled_object.retry if self.scaled_object else ""

    @property
    def stands_aside(self) -> bool:
        """Whether the target is left to whoever else may scale it."""
        return self.pause.leaves_count and not self.leaving


def desired_state(manifest: Manifest, hold: NotReady | None) -> DesiredState:
    metadata = manifest["metadata"]
    try:
        scaled_object = parse_scaled_object(manifest)
        pause = scaled_object.pause
    except SpecError as error:
        scaled_object, hold = None, NotReady(CHECK_FAILED, str(error))
        pause = check_pause(metadata.get("annotations") or {}, Checker())
    return DesiredState(
        generation=metadata.get("generation", 1),
        scaled_object=scaled_object,
        pause=pause,
        not_ready=hold,
        leaving=bool(metadata.get("deletionTimestamp")),
    )
