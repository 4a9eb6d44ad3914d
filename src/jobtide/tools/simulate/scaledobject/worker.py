"""A long-running worker in its pod, from the pod's creation to its end."""

from __future__ import annotations

from collections.abc import Callable

from msgspec.structs import replace

from jobtide.scaledobject.planner.snapshot import Marks, Pod, Stage
from jobtide.tools.simulate.queue import Message
from jobtide.tools.simulate.traffic import Traffic

# Or work that fails at once would be taken again and again, with no time passing.
_AFTER_FAILURE_S = 1


class Worker:
    """It waits on the queue, and takes one batch after another until it is told to stop.

    One that `labels` marks its pod as busy while it works, and takes nothing while it is draining.
    """

    def __init__(
        self, pod: Pod, traffic: Traffic, changed: Callable[[], None], *, labels: bool
    ) -> None:
        self.pod = pod
        self._traffic, self._queue = traffic, traffic.queues[0]
        self._changed, self._labels = changed, labels
        self._messages: list[Message] = []
        self._is_booted = self._is_blocked = False
        self._ended: Callable[[bool], None] | None = None

    @property
    def is_busy(self) -> bool:
        return bool(self._messages)

    def start(self, boot_s: float) -> None:
        """The pod has no readiness probe, so it is ready while its worker still boots."""
        if not self._ended:
            self._show(stage=Stage.READY)
            self._traffic.clock.after(boot_s, self._booted)

    def mark(self, marks: Marks) -> None:
        self._show(marks=marks)
        self._listen()

    def terminate(self, grace_s: float, ended: Callable[[bool], None]) -> None:
        """`ended` is told whether work was cut off."""
        self._ended = ended
        if self._messages:
            self._traffic.clock.after(grace_s, lambda: self._finish(done=False, killed=True))
        else:
            self._listen()
            ended(False)

    def _booted(self) -> None:
        self._is_booted = True
        self._listen()

    def _listen(self) -> None:
        """Takes what waits, or joins those who are blocked on the queue, or leaves them."""
        is_stopped = self._ended or (self._labels and self.pod.marks.draining)
        is_free = self._is_booted and not self._messages and not is_stopped
        if self._is_blocked and not is_free:
            self._is_blocked = False
            self._queue.blocked.remove(self._take)
        elif is_free and self._queue.waiting:
            self._take()
        elif is_free and not self._is_blocked:
            self._is_blocked = True
            self._queue.blocked.append(self._take)

    def _take(self) -> None:
        traffic, self._is_blocked = self._traffic, False
        holder = self.pod.name if traffic.workers.keeps else ""
        self._messages = self._queue.take(traffic.workers.batch, holder=holder)
        self._show(labelled_busy=self._labels)
        work_s, succeeds = traffic.begin_work(self._messages)
        traffic.clock.after(work_s, lambda: self._finish(done=succeeds))

    def _finish(self, *, done: bool, killed: bool = False) -> None:
        messages, self._messages = self._messages, []
        if not messages:
            return
        self._traffic.end_work(self._queue, messages, done=done)
        if self._ended:
            self._ended(killed)
            return
        if not done:
            self._is_booted = False
            self._traffic.clock.after(_AFTER_FAILURE_S, self._booted)
        self._listen()
        self._show(labelled_busy=self._labels and self.is_busy)

    def _show(self, **changes: object) -> None:
        if (pod := replace(self.pod, **changes)) != self.pod:
            self.pod = pod
            self._changed()
