import pytest

from tests.scalers.harnesses.ibmmq import IbmMq, result


@pytest.fixture
async def manager(stand_in):
    made = await stand_in(IbmMq)
    made.depths = {"A.1": 3, "A.2": 8, "B": 0, 'C"\\': 5, "SECRET": None}
    return made


@pytest.mark.parametrize("names", ["A.1, A.2,B", "A.*,B"])
@pytest.mark.parametrize(("operation", "want"), [("", 8), ("sum", 11), ("avg", 3)])
async def test_depths_are_combined(manager, names, operation, want):
    assert await manager.count(queueName="", queueNames=names, operation=operation) == want


async def test_a_name_stays_text(manager):
    assert await manager.count(queueName='C"\\') == 5


@pytest.mark.parametrize(
    ("names", "want"),
    [
        ("A.1,GONE", 'has no local queue "GONE" (reason 2085)'),
        ("*", 'this user may not display queue "*" (reason 2035)'),
    ],
)
async def test_a_command_that_fails_for_one_queue_makes_the_count_unknown(manager, names, want):
    assert str(await manager.error(queueName=names)).endswith(want)


@pytest.mark.parametrize("responses", [[], [{"reasonCode": 0, "parameters": {"queue": "B"}}]])
async def test_a_reply_with_no_depth_is_not_zero(manager, responses):
    manager.next_replies = [result(*responses)]
    assert "no depth" in str(await manager.error(queueName="B"))


async def test_a_ca_is_trusted_without_a_client_certificate(manager, authority):
    port = await manager.listen(authority.server_context("127.0.0.1"))
    host = manager.metadata(port)["host"].replace("http:", "https:")
    assert await manager.count({"ca": authority.ca}, host=host, queueName="A.1") == 3
