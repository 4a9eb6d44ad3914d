"""Play many seeds and add up what happened: `python -m tests.fault_simulation --help`."""

import argparse
import collections
import multiprocessing
import sys
import traceback

from tests.fault_simulation.scenario import play


def _play(seed):
    try:
        return play(seed)
    except Exception:
        return f"seed {seed} crashed:\n{traceback.format_exc()}"


def main():
    parser = argparse.ArgumentParser(description="Check promises 1 and 2 under random faults.")
    parser.add_argument("--seeds", type=int, default=3000, help="how many seeds to play")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--processes", type=int, help="by default, one for each core")
    parser.add_argument("--story", action="store_true", help="print each seed's steps")
    options = parser.parse_args()
    totals, limits, failed = collections.Counter(), collections.Counter(), 0
    with multiprocessing.Pool(options.processes) as pool:
        for outcome in pool.imap(_play, range(options.first, options.first + options.seeds), 5):
            if isinstance(outcome, str):
                failed += 1
                print(outcome, flush=True)
                continue
            if options.story:
                print(*outcome.story, sep="\n")
            if outcome.breaches:
                failed += 1
                print(f"seed {outcome.seed}: {outcome.breaches[0]}", flush=True)
            limits.update(outcome.limits.keys())
            totals.update(
                steps=outcome.steps.total(),
                jobs=outcome.jobs,
                writes=outcome.writes,
                seconds=outcome.seconds,
            )
    print(
        f"{options.seeds} seeds, {failed} failed: {totals['steps']} steps, {totals['jobs']} Jobs,"
        f" {totals['writes']} writes checked, {totals['seconds'] / 3600:.0f} simulated hours"
    )
    for limit, seeds in limits.most_common():
        print(f"{seeds} seeds met a documented limit: {limit}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
