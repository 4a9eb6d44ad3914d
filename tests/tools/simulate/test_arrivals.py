import pytest

from jobtide.manifests.problems import InputError
from jobtide.tools.simulate.arrivals import bursts, read_csv, stream


def test_bursts_come_in_waves():
    assert bursts(2, 3, 15) == [0, 0, 15, 15, 30, 30]


def test_a_stream_has_its_rate_and_follows_its_seed():
    times = stream(1.5, 20, seed=1)
    assert len(times) == 30
    assert 0 <= times[0] <= times[-1] <= 20
    assert times == sorted(times) == stream(1.5, 20, seed=1) != stream(1.5, 20, seed=2)


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("0\n1.5\n60\n", id="seconds"),
        pytest.param("160\n100\n101.5", id="unordered, from any start"),
        pytest.param("\ufeffseconds\r\n0\r\n\r\n 1.5 \r\n60\r\n", id="as a spreadsheet saves it"),
        pytest.param("# exported\n0\n1.5\n60\n", id="a comment"),
        pytest.param("id;time\n7;0\n8;1,5\n9;60\n", id="semicolons and decimal commas"),
        pytest.param('id,created_at\n7,"0"\n8,"1.5"\n9,"60"\n', id="a headed column"),
        pytest.param("1740821400000\n1740821401500\n1740821460000\n", id="epoch milliseconds"),
        pytest.param(
            "2025-03-01T09:30:00Z\n2025-03-01 09:30:01.5\n2025-03-01T10:31:00+01:00\n", id="ISO"
        ),
    ],
)
def test_a_csv_file_reads_as_people_save_it(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    assert read_csv(tmp_path / "a.csv") == [0, 1.5, 60]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "a.csv: no message arrives"),
        (b"time\n", "a.csv: no message arrives"),
        (b"1\nsoon\n", 'a.csv:2: got "soon"; use seconds'),
        (b"1\nnan\n", 'a.csv:2: got "nan"'),
        (b"01/03/2025 09:30\n", "a.csv:1: got"),
        (b"id,time\n1\n", 'a.csv:2: got ""'),
        ("1\n2\n".encode("utf-16"), "not UTF-8"),
        (b"0\n9999999\n", "limit of 31 days"),
        pytest.param(b"1\n" * 200_001, "limit of 200,000 messages", id="too many"),
    ],
)
def test_a_bad_csv_file_is_refused_with_the_line_and_the_fix(tmp_path, data, message):
    (tmp_path / "a.csv").write_bytes(data)
    with pytest.raises(InputError, match=message):
        read_csv(tmp_path / "a.csv")
