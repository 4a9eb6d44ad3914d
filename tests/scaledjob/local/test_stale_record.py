"""A record that was left behind by another rollout strategy."""

from tests.scaledjob.local.test_canary import idle, scaled_job, taken


async def test_a_template_that_was_replaced_under_gradual_never_runs_again(shop, running):
    for version, strategy, files in [
        ("v1", "canary", 1),
        ("v2", "gradual", 1),
        ("v3", "canary", 4),
    ]:
        taken(shop)
        shop.add(files)
        async with running(scaled_job(shop, version, rollout={"strategy": strategy})) as runner:
            await idle(runner)
    assert "v1" not in taken(shop)
