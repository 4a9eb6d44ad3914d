"""Give both operators each Case in turn, and list what differs."""

import re
from dataclasses import dataclass, field

from tests.scalers.parity import clouds
from tests.scalers.parity.cases import cloud_login, over, own_cases, usual_cases
from tests.scalers.parity.turns import REFUSED, take_turns
from tests.triggers.web import serving


@dataclass
class Result:
    """Of one harness."""

    kind: type
    finished: bool = False
    is_unknown: bool = False
    """The other operator has no such type."""
    misses_servers: bool = False
    """The first server names others, to which no relay leads."""
    cases: int = 0
    differences: list = field(default_factory=list)
    compared: set = field(default_factory=set)
    not_compared: set = field(default_factory=set)
    """Both hold the names of protocols."""

    def declared(self):
        for parts, reason in self.kind.parity_differences.items():
            for part in [parts] if isinstance(parts, str) else parts:
                pattern = re.compile(".*".join(map(re.escape, part.split("*"))))
                yield part, reason, [line for line in self.differences if pattern.search(line)]

    def faults(self):
        if self.is_unknown:
            return []
        declared = list(self.declared())
        known = {line for _, _, lines in declared for line in lines}
        cases = {}
        for line in self.differences:
            if line not in known:
                case, _, what = line.partition(": ")
                cases.setdefault(what, []).append(case)
        faults = [f"{', '.join(names)}: {what}" for what, names in cases.items()]
        return faults + [
            f"declared, but not seen: {part}" for part, _, seen in declared if not seen
        ]


async def compare(started, sides, result, say):
    """`started` is a context manager that gives a new harness."""
    async with serving(clouds.answer) as clouds_port:
        for cases in (usual_cases, own_cases):
            async with started() as harness:
                login = await cloud_login(harness)
                async for case in cases(harness):
                    case = over(over(login, harness.parity_base()), case)
                    ours, theirs = await take_turns(harness, case, sides, clouds_port)
                    if "no scaler found for type" in theirs.outcome.error:
                        result.is_unknown = result.finished = True
                        return
                    say(_shown(harness, case, ours, theirs))
                    result.cases += 1
                    result.misses_servers |= harness.redirects and not harness.parity_ports()
                    if _can_compare_requests(ours, theirs):
                        result.compared |= ours.compared | theirs.compared
                    result.not_compared |= ours.not_compared | theirs.not_compared
                    found = _differences(case, ours, theirs)
                    result.differences += [f"{case.name}: {line}" for line in found]
    result.finished = True


def _differences(case, ours, theirs):
    mine, other = ours.outcome, theirs.outcome
    if mine.error and other.error:
        if not case.fails:
            yield f"both fail: jobtide with {mine.error}; the other with {other.error}"
    elif mine.error:
        yield f"only jobtide fails, and the other reads {other.count:g}: {mine.error}"
    elif other.error:
        yield f"only the other fails, and jobtide reads {mine.count:g}: {other.error}"
    else:
        if case.fails:
            yield "neither fails"
        # Kubernetes' quantities hold thousandths.
        if abs(mine.count - other.count) > 0.0011:
            yield f"count is {mine.count:g} in jobtide and {other.count:g} in the other"
        for part in ("active", "target", "metric", "scaler"):
            if (a := getattr(mine, part)) != (b := getattr(other, part)):
                yield f"{part} is {a} in jobtide and {b} in the other"
    if _can_compare_requests(ours, theirs):
        yield from _only("jobtide", ours.calls, theirs.calls)
        yield from _only("the other", theirs.calls, ours.calls)
    else:
        refused = {call for call in ours.calls | theirs.calls if call.endswith(REFUSED)}
        yield from (f"asked for {call}" for call in sorted(refused))


def _can_compare_requests(*turns):
    """A read that fails ends at any point, and what is not decoded may hold any call."""
    return not any(turn.outcome.error or turn.not_compared for turn in turns)


def _only(who, calls, others):
    for call, details in sorted(calls.items()):
        if call not in others:
            yield f"only {who} asks {call}"
        else:
            yield from (
                f"only {who} sends {each} in {call}" for each in sorted(details - others[call])
            )


def _shown(harness, case, *turns):
    lines = [f"\n{type(harness).__name__}, {case.name}"]
    for who, turn in zip(("jobtide", "other"), turns, strict=True):
        parts = {key: value for key, value in vars(turn.outcome).items() if value not in (None, "")}
        lines.append(f"  {who}: {', '.join(f'{key} {value}' for key, value in parts.items())}")
        lines += [f"    {call}  {' | '.join(sorted(rest))}" for call, rest in turn.calls.items()]
    return "\n".join(lines)
