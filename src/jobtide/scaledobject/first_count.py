"""The count that a target had when its ScaledObject first saw it."""

from __future__ import annotations

from jobtide.manifests.values import Manifest

_FIELD = "originalReplicaCount"


class FirstCount:
    """The first that was stored stands. An operator that came later may have seen our count."""

    __slots__ = ("_is_final", "_stored", "value")

    def __init__(self, status: Manifest) -> None:
        self.value: int | None = None
        self._stored: int | None = None
        self._is_final = False
        self.adopt(status)

    @property
    def is_stored(self) -> bool:
        return self._stored == self.value

    def see(self, replicas: int) -> None:
        if self.value is None:
            self.value = replicas

    def forget(self) -> None:
        """The target is another one now, so what status holds is not its count."""
        self.value, self._is_final = None, True

    def adopt(self, status: Manifest) -> bool:
        """Take in the status that the server shows. True if that overrules a count seen here."""
        stored = status.get(_FIELD)
        if self._is_final or not isinstance(stored, int):
            return False
        overruled = self.value not in (None, stored)
        self.value = self._stored = stored
        self._is_final = True
        return overruled

    def written(self, status: Manifest) -> bool:
        """Take in a status that was just written. True if it stored another count."""
        before, self._stored = self._stored, status.get(_FIELD)
        return self._stored != before
