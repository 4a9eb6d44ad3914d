"""`jobtide run` with a reader that is slow, has stopped or has gone."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import threading
from subprocess import PIPE, STDOUT

import pytest

from tests.support.waiting import consistently, eventually

# Several times what the runner keeps for a reader.
LINES = 150_000
NOISY = {"command": ["sh", "-c", f"seq {LINES}; . ./worker.sh", "sh"]}
SOON_STALLED = "from jobtide.cli import streams; streams._STALL_S = 0.2"


@contextlib.contextmanager
def started(shop, *flags, stderr, first=""):
    program = f"{first}\nimport jobtide.__main__"
    words = [sys.executable, "-c", program, "run", "--state-dir", shop.state, shop.file, *flags]
    with subprocess.Popen(words, stdout=PIPE, stderr=stderr, text=True) as runner:
        try:
            yield runner
        finally:
            runner.kill()


@pytest.mark.parametrize("reader", ["has stopped", "has gone", "has stopped and shares the log"])
def test_scaling_and_signals_go_on_and_the_jobs_logs_are_whole(shop, reader):
    shop.save(shop.scaled_job(container=NOISY, maxReplicaCount=1))
    shop.add(2)
    with started(shop, stderr=STDOUT if "shares" in reader else PIPE) as runner:
        if reader == "has gone":
            runner.stdout.close()
        shop.release(*eventually(shop.running))
        eventually(lambda: len(shop.started()), 2)
        runner.send_signal(signal.SIGTERM)
        shop.release(*shop.started())
        assert runner.wait(60) == 0
        if runner.stderr:
            shown = 0 if runner.stdout.closed else len(runner.stdout.readlines())
            counts = re.findall(r"standard output did not take lines=(\d+)", runner.stderr.read())
            assert shown + sum(map(int, counts)) == 2 * (LINES + 2)
    whole = [*map(str, range(1, LINES + 1)), "working as v1", "leaving"]
    assert [log.read_text().splitlines() for log in shop.state.rglob("output.log")] == [whole] * 2


def test_a_reader_that_keeps_reading_gets_every_line_of_a_job_that_is_gone(shop):
    container = {"command": ["sh", "-c", f"rm inbox/*; seq {LINES}"]}
    shop.save(shop.scaled_job(container=container, successfulJobsHistoryLimit=0))
    shop.add(1)
    with started(shop, "--until-idle", stderr=subprocess.DEVNULL) as runner:
        # The shell reads a byte at a time, which is far slower than the worker writes.
        script = "while read job bar line; do echo $line; done"
        read = subprocess.run(["sh", "-c", script], stdin=runner.stdout, capture_output=True)
        assert runner.wait(60) == 0
    assert list(map(int, read.stdout.split())) == list(range(1, LINES + 1))


def print_numbers(shop, lines):
    shop.save(shop.scaled_job(container={"command": ["sh", "-c", f"rm inbox/*; seq {lines}"]}))
    shop.add(1)


def wait_until_printed(shop, last):
    logs = shop.state.rglob
    eventually(lambda: any(f"\n{last}\n" in log.read_text() for log in logs("output.log")))


def read_rest(runner):
    """The numbers that arrive, and how many lines the warnings say are missing."""
    text = "".join(filter(None, runner.communicate(timeout=60)))
    numbers = list(map(int, re.findall(r" \| (\d+)\n", text)))
    return numbers, sum(map(int, re.findall(r"did not take lines=(\d+)\n", text)))


@contextlib.contextmanager
def read_slowly(runner):
    """Never counts as stopped, and would need minutes for what the runner keeps."""
    done = threading.Event()

    def read():
        while not done.wait(0.1) and os.read(runner.stdout.fileno(), 512):
            pass

    thread = threading.Thread(target=read)
    thread.start()
    try:
        yield
    finally:
        done.set()
        runner.kill()
        thread.join()


def send(runner, number, answer):
    runner.send_signal(number)
    assert any(answer in line for line in runner.stderr)
    # The next signal must not pass for an echo of this one.
    consistently(lambda: runner.poll() is None, seconds=0.2)


@pytest.mark.parametrize("stderr", [PIPE, STDOUT], ids=["apart", "shared"])
@pytest.mark.parametrize("lines", [20_000, LINES], ids=["fits", "does not fit"])
def test_an_idle_runner_waits_for_a_pager(shop, stderr, lines):
    print_numbers(shop, lines)
    with started(shop, "--until-idle", stderr=stderr, first=SOON_STALLED) as runner:
        wait_until_printed(shop, lines)
        consistently(lambda: runner.poll() is None, seconds=4)
        numbers, skipped = read_rest(runner)
    assert runner.returncode == 0
    assert numbers[:20_000] == list(range(1, 20_001))
    assert len(numbers) + skipped == lines


@pytest.mark.parametrize(
    ("end", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), ("quit", 0)]
)
def test_a_signal_or_a_closed_pipe_ends_the_wait_for_a_pager(shop, end, status):
    print_numbers(shop, 20_000)
    with started(shop, "--until-idle", stderr=PIPE, first=SOON_STALLED) as runner:
        wait_until_printed(shop, 20_000)
        consistently(lambda: runner.poll() is None, seconds=3)
        runner.stdout.close() if end == "quit" else runner.send_signal(end)
        assert runner.wait(60) == status
        assert "standard output did not take" in runner.stderr.read()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can make room in a full pipe")
def test_a_pager_that_shares_the_log_learns_what_a_signal_cost_it(shop):
    print_numbers(shop, LINES)
    with started(shop, "--log-level=warning", stderr=STDOUT, first=SOON_STALLED) as runner:
        wait_until_printed(shop, LINES)
        runner.send_signal(signal.SIGTERM)
        assert runner.wait(60) == 0
        numbers, skipped = read_rest(runner)
    assert len(numbers) + skipped == LINES


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_the_third_signal_waits_for_no_slow_reader_and_more_change_nothing(shop, number):
    print_numbers(shop, LINES)
    with started(shop, stderr=PIPE) as runner, read_slowly(runner):
        wait_until_printed(shop, LINES)
        send(runner, number, "draining")
        send(runner, number, "terminating")
        runner.send_signal(number)
        if number == signal.SIGTERM:
            eventually(lambda: runner.send_signal(number) or runner.poll() is not None)
        assert runner.wait(30) == 130
        assert "standard output did not take" in runner.stderr.read()


def test_a_second_signal_ends_a_drained_runners_wait_for_a_slow_reader(shop):
    print_numbers(shop, 40_000)
    with started(shop, stderr=PIPE) as runner, read_slowly(runner):
        assert any("Job succeeded" in line for line in runner.stderr)
        send(runner, signal.SIGTERM, "draining")
        consistently(lambda: runner.poll() is None)
        runner.send_signal(signal.SIGTERM)
        assert runner.wait(30) == 130


def test_the_third_signal_waits_for_no_thread_that_is_stuck(shop):
    stuck = "import threading; threading.Thread(target=threading.Event().wait).start()"
    shop.save(shop.scaled_job())
    shop.add(1)
    with started(shop, stderr=PIPE, first=stuck) as runner:
        eventually(shop.running)
        send(runner, signal.SIGINT, "draining")
        send(runner, signal.SIGINT, "terminating")
        eventually(lambda: not shop.running())
        runner.send_signal(signal.SIGTERM)
        assert runner.wait(30) == 130
