import pytest

from jobtide.scalers.kafka.lag import LagCounter, LagRules, Offsets, Partition

EARLIEST = {"offset_reset_policy": "earliest"}


def partitions(*pairs):
    return {Partition("work", number): Offsets(*pair) for number, pair in enumerate(pairs)}


def lagging(*lags):
    return partitions(*((100 + lag, 100) for lag in lags))


@pytest.mark.parametrize(
    ("rules", "found", "want"),
    [
        pytest.param({}, lagging(3, 4), 7, id="the sum"),
        pytest.param({}, lagging(3, -50), 3 + 1, id="a commit past the end is no commit"),
        pytest.param(EARLIEST, partitions((4, 100)), 4, id="so a new topic's messages count"),
        pytest.param(EARLIEST, partitions((12, None, 10)), 2, id="only what is retained"),
        pytest.param(EARLIEST, partitions((12, None, 12)), 0, id="nothing is retained"),
        pytest.param({}, partitions((12, 3, 10)), 2, id="a commit below the start"),
        pytest.param({}, partitions((9, None), (0, None)), 2, id="no commit with latest"),
        pytest.param(
            {"offset_reset_policy": "earliest"}, partitions((9, None)), 9, id="with earliest"
        ),
        pytest.param(
            {"scale_to_zero_on_invalid_offset": True}, partitions((9, None)), 0, id="or zero"
        ),
        pytest.param({}, lagging(500, 0), 20, id="one Job a partition"),
        pytest.param({}, lagging(29, 0), 29, id="a remainder is not cut"),
        pytest.param({"allow_idle_consumers": True}, lagging(500, 0), 500, id="idle consumers"),
        pytest.param({"limit_to_partitions_with_lag": True}, lagging(500, 0), 10, id="with lag"),
        *(
            pytest.param(
                {"ensure_even_distribution_of_partitions": True}, lagging(lag, *[0] * 5), want
            )
            for lag, want in ((1, 10), (30, 30), (31, 60), (500, 60))
        ),
    ],
)
def test_the_count(rules, found, want):
    assert LagCounter(LagRules(**rules)).reading(found, now=0).count == want


def test_commits_show_progress_while_the_count_is_cut():
    counter = LagCounter(LagRules())
    before = counter.reading(partitions((900, 100), (900, None)), now=0)
    after = counter.reading(partitions((900, 104), (900, 3)), now=1)
    assert (before.count, after.count, after.taken - before.taken) == (20, 20, 7)


def test_a_first_commit_shows_no_progress_through_what_retention_removed():
    counter = LagCounter(LagRules(**EARLIEST))
    before, after = (counter.reading(partitions((12, at, 10)), now=0) for at in (None, 11))
    assert after.taken - before.taken == 1


def test_a_partition_that_retention_emptied_is_not_stuck_on_its_next_message():
    counter = LagCounter(LagRules(exclude_persistent_lag=True))
    counter.reading(partitions((10, 3, 10)), now=0)
    assert counter.reading(partitions((11, 3, 10)), now=100).count == 1


def test_activation_goes_by_the_uncut_lag():
    counter = LagCounter(LagRules(activation_lag_threshold=50))
    assert [counter.reading(lagging(lag), now=0).active for lag in (50, 51)] == [False, True]


def test_a_partition_is_stuck_once_its_commit_has_stood_behind_for_a_while():
    counter = LagCounter(LagRules(exclude_persistent_lag=True))
    for now, end, committed, want in [
        (0, 5, 5, 0),
        (100, 9, 5, 4),
        (101, 9, 5, 4),
        (130, 9, 5, 0),
        (131, 9, 6, 3),
    ]:
        reading = counter.reading(partitions((end, committed)), now)
        assert (reading.count, reading.active) == (want, end > committed)
