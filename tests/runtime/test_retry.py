import pytest

from jobtide.runtime.retry import Retry


@pytest.fixture(autouse=True)
def stopped_clock(monkeypatch):
    monkeypatch.setattr("jobtide.runtime.retry.monotonic", lambda: 0)


def test_the_delay_doubles_up_to_its_cap_until_it_is_reset():
    retry = Retry(1)
    for delay_s in (1, 2, 4, 5, 5):
        retry.failed(5)
        assert 0.8 * delay_s <= retry.at <= delay_s
    retry.reset()
    assert (retry.due, retry.delay_s) == (True, 1)


def test_postponing_never_brings_the_next_try_forward():
    retry = Retry()
    retry.postpone(0)
    assert retry.due
    retry.postpone(60)
    retry.postpone(10)
    assert (retry.due, retry.at) == (False, 60)
