"""From a consumer group's offsets to its lag. No I/O."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Set
from typing import Annotated, Literal, NamedTuple

import msgspec

from jobtide.triggers import Key, Problem, Reading, Settings
from jobtide.triggers.settings import Role, WholeActivation

# KEDA calls a partition stuck after one poll, which is 30 s by default. Reads come at any rate
# here, so it goes by time. Much lower, and a worker that is merely slow would count as stuck.
_STUCK_AFTER_S = 25.0
_RANGE = re.compile(r"([0-9]{1,10})(?:\s*-\s*([0-9]{1,10}))?")


class Partition(NamedTuple):
    topic: str
    number: int


class Offsets(NamedTuple):
    end: int
    committed: int | None
    start: int = 0
    """The first offset that retention has left."""

    @property
    def resumes(self) -> bool:
        """Whether there is a commit to go on from. One past the end has outlived its topic."""
        return self.committed is not None and self.committed <= self.end

    @property
    def position(self) -> int:
        """Of the first message that is still there and has not been committed."""
        return max(self.start, self.committed or 0) if self.resumes else self.start


class LagRules(Settings, frozen=True, kw_only=True):
    lag_threshold: Annotated[
        int, msgspec.Meta(gt=0), Role.TARGET, Key("The lag that one Job takes.")
    ] = 10
    activation_lag_threshold: Annotated[WholeActivation, msgspec.Meta(ge=0)] = 0
    offset_reset_policy: Annotated[
        Literal["latest", "earliest"],
        Key("A partition with no commit counts 1 (latest) or all its messages (earliest)."),
    ] = "latest"
    scale_to_zero_on_invalid_offset: Annotated[
        bool, Key("A partition with no commit counts 0.")
    ] = False
    partition_limitation: Annotated[
        tuple[str, ...], Key("Count only these partitions of the topic, such as 1,2,10-20.")
    ] = ()
    allow_idle_consumers: Annotated[bool, Key("Allow more Jobs than partitions.")] = False
    exclude_persistent_lag: Annotated[
        bool, Key("Leave out partitions whose commit has stopped moving.")
    ] = False
    limit_to_partitions_with_lag: Annotated[
        bool, Key("Allow no more Jobs than partitions that lag.")
    ] = False
    ensure_even_distribution_of_partitions: Annotated[
        bool, Key("Round the number of Jobs up to a divisor of the number of partitions.")
    ] = False

    def problems(self) -> Iterator[Problem]:
        if not all(map(_RANGE.fullmatch, self.partition_limitation)):
            yield Problem("partitionLimitation", "use numbers and ranges, such as 1,2,10-20")
        if self.limit_to_partitions_with_lag and self.allow_idle_consumers:
            yield Problem("allowIdleConsumers", "contradicts limitToPartitionsWithLag; remove one")

    def unused(self, given: Set[str]) -> Iterator[str]:
        if self.scale_to_zero_on_invalid_offset:
            yield "offsetResetPolicy"

    def selects(self, number: int) -> bool:
        ranges = filter(None, map(_RANGE.fullmatch, self.partition_limitation))
        return not self.partition_limitation or any(
            int(found[1]) <= number <= int(found[2] or found[1]) for found in ranges
        )


class LagCounter:
    """Remembers when each commit last moved, to tell which partitions are stuck."""

    def __init__(self, rules: LagRules) -> None:
        self._rules = rules
        self._since: dict[Partition, tuple[int | None, float]] = {}

    def reading(self, partitions: Mapping[Partition, Offsets], now: float) -> Reading:
        rules = self._rules
        lags = {partition: self._lag(offsets) for partition, offsets in partitions.items()}
        stuck = self._stuck(partitions, now) if rules.exclude_persistent_lag else set()
        return Reading(
            count=self._cut([0 if key in stuck else lag for key, lag in lags.items()]),
            target=rules.lag_threshold,
            active=sum(lags.values()) > rules.activation_lag_threshold,
            includes_held=True,
            # The count is cut to what the partitions allow, so it may stand still under real work.
            taken=sum(offsets.position for offsets in partitions.values()),
        )

    def _lag(self, offsets: Offsets) -> int:
        if not offsets.resumes:
            if self._rules.scale_to_zero_on_invalid_offset:
                return 0
            if self._rules.offset_reset_policy == "latest":
                return 1
        return max(offsets.end - offsets.position, 0)

    def _stuck(self, partitions: Mapping[Partition, Offsets], now: float) -> set[Partition]:
        """Only time spent lagging counts, or an idle partition's next message would be stuck."""
        before, self._since = self._since, {}
        for partition, offsets in partitions.items():
            if offsets.resumes and offsets.position < offsets.end:
                committed = offsets.committed
                was, since = before.get(partition, (committed, now))
                self._since[partition] = (committed, since if was == committed else now)
        return {key for key, (_, at) in self._since.items() if now - at >= _STUCK_AFTER_S}

    def _cut(self, lags: list[int]) -> int:
        rules, total, most = self._rules, sum(lags), len(lags)
        each = rules.lag_threshold
        if rules.ensure_even_distribution_of_partitions:
            divisors = (n for n in range(1, most + 1) if most % n == 0)
            total = each * next((n for n in divisors if n * each >= total), most)
        if rules.limit_to_partitions_with_lag:
            most = sum(lag > 0 for lag in lags)
        # KEDA rounds down here, so a remainder can ask for one Job more than `most`.
        return most * each if total // each > most and not rules.allow_idle_consumers else total
