"""Play many seeds and add up what happened: `python -m tests.fault_simulation --help`."""

import argparse
import collections
import functools
import multiprocessing
import sys
import traceback

from tests.fault_simulation import scenario
from tests.fault_simulation.scaledobjects import scenario as scaled_object_scenario
from tests.fault_simulation.teams import scenario as teams_scenario

_PLAYS = {
    "ScaledJob": scenario.play,
    "Teams": teams_scenario.play,
    "ScaledObject": scaled_object_scenario.play,
}
_SEEDS = {"ScaledJob": 3000, "Teams": 400, "ScaledObject": 500}


def _play(kind, seed):
    try:
        return _PLAYS[kind](seed)
    except Exception:
        return f"{kind} seed {seed} crashed:\n{traceback.format_exc()}"


def _play_all(pool, kind, seeds, *, story):
    """Returns how many failed."""
    totals, limits, failed = collections.Counter(), collections.Counter(), 0
    for outcome in pool.imap(functools.partial(_play, kind), seeds, 5):
        if isinstance(outcome, str):
            failed += 1
            print(outcome, flush=True)
            continue
        if story:
            print(*outcome.story, sep="\n")
        if outcome.breaches:
            failed += 1
            print(f"{kind} seed {outcome.seed}: {outcome.breaches[0]}", flush=True)
        limits.update(outcome.limits.keys())
        totals.update(outcome.counts)
    counts = ", ".join(f"{count:.0f} {what}" for what, count in totals.items())
    print(f"{kind}: {len(seeds)} seeds, {failed} failed: {counts}")
    for limit, count in limits.most_common():
        print(f"{count} seeds met a documented limit: {limit}", flush=True)
    return failed


def main():
    parser = argparse.ArgumentParser(description="Check the promises under random faults.")
    parser.add_argument("--kind", choices=_PLAYS, help="by default, all")
    parser.add_argument("--seeds", type=int, help=f"how many seeds to play; by default {_SEEDS}")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--processes", type=int, help="by default, one for each core")
    parser.add_argument("--story", action="store_true", help="print each seed's steps")
    options, failed = parser.parse_args(), 0
    with multiprocessing.Pool(options.processes) as pool:
        for kind in [options.kind] if options.kind else _PLAYS:
            seeds = range(options.first, options.first + (options.seeds or _SEEDS[kind]))
            failed += _play_all(pool, kind, seeds, story=options.story)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
