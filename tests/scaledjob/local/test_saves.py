"""Saving a file is a rollout, and nothing else that happens to it ends work."""

import pytest
import structlog.testing

from tests.support.waiting import aconsistently, aeventually

IMMEDIATE = {"group": "keda.sh", "maxReplicaCount": 2, "rollout": {"strategy": "immediate"}}


def generation(runner):
    return max((report.generation for report in runner.reports()), default=0)


def obstacle(runner):
    return "".join(report.not_ready.message for report in runner.reports() if report.not_ready)


async def test_an_immediate_rollout_replaces_each_worker_as_it_ends(shop, running):
    shop.add(5)
    async with running(shop.scaled_job(**IMMEDIATE)):
        await aeventually(shop.versions, ["v1", "v1"])
        old = shop.running()
        shop.save(shop.scaled_job("v2", **IMMEDIATE))
        await aeventually(shop.signalled, old)
        await aconsistently(shop.started, old, seconds=1.2)
        shop.release(old[0])
        await aeventually(shop.versions, ["v1", "v2"])


async def test_a_gradual_rollout_lets_old_workers_run_beside_new_ones(shop, running):
    shop.add(1)
    async with running(shop.scaled_job()) as runner:
        await aeventually(shop.versions, ["v1"])
        shop.save(shop.scaled_job("v2"))
        await aeventually(lambda: generation(runner), 2)
        shop.add(1)
        await aeventually(shop.versions, ["v1", "v2"])
    # Neither a restart nor a switch of strategy is a change of template.
    async with running(shop.scaled_job("v2", rollout={"strategy": "immediate"})) as runner:
        await aeventually(lambda: generation(runner), 3)
        await aconsistently(shop.signalled, [], seconds=0.6)


@pytest.mark.parametrize("unseen", ["no runner", "an invalid file"])
async def test_a_switch_to_immediate_after_an_unseen_save_ends_nothing(shop, running, unseen):
    async def spares(runner):
        await aeventually(lambda: [report.outdated for report in runner.reports()], [1])
        await aconsistently(shop.signalled, [], seconds=0.6)

    shop.add(1)
    async with running(shop.scaled_job()) as runner:
        await aeventually(shop.versions, ["v1"])
        if unseen == "an invalid file":
            with structlog.testing.capture_logs() as logs:
                shop.save(shop.scaled_job("v2", pollingInterval="often"))
                await aeventually(lambda: any("last good" in log["event"] for log in logs))
            shop.save(shop.scaled_job("v2", rollout={"strategy": "immediate"}))
            await spares(runner)
    async with running(shop.scaled_job("v2", rollout={"strategy": "immediate"})) as runner:
        await spares(runner)


async def test_one_save_of_template_and_immediate_is_a_rollout(shop, running):
    shop.add(1)
    async with running(shop.scaled_job()):
        workers = await aeventually(shop.running)
        shop.save(shop.scaled_job("v2", rollout={"strategy": "immediate"}))
        await aeventually(shop.signalled, workers)


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda file: file.unlink(), id="missing"),
        pytest.param(lambda file: file.write_text("spec: [unclosed"), id="not YAML"),
        pytest.param(lambda file: file.write_text("apiVersion: keda.sh/v1alp"), id="cut short"),
    ],
)
async def test_a_broken_file_is_reported_and_the_last_good_one_runs(shop, running, damage):
    shop.add(1)
    async with running(shop.scaled_job(**IMMEDIATE)):
        await aeventually(shop.versions, ["v1"])
        with structlog.testing.capture_logs() as logs:
            damage(shop.file)
            await aeventually(lambda: any(str(shop.file) in log.get("error", "") for log in logs))
        shop.add(2)
        await aeventually(shop.versions, ["v1", "v1"])
    assert shop.signalled() == []


async def test_an_invalid_scaled_job_keeps_its_last_version_and_others_move_on(shop, running):
    shop.add(1)
    other = {"name": "other", "metadata": {"annotations": {"autoscaling.keda.sh/paused": "true"}}}
    async with running(shop.scaled_job(**IMMEDIATE), shop.scaled_job(**other)) as runner:
        await aeventually(shop.versions, ["v1"])
        invalid = shop.scaled_job("v2", **IMMEDIATE, pollingInterval="often")
        shop.save(invalid, shop.scaled_job("v2", **other))
        await aeventually(lambda: [report.generation for report in runner.reports()], [1, 2])
        shop.add(2)
        await aeventually(shop.versions, ["v1", "v1"])
    assert shop.signalled() == []


async def test_a_save_that_pauses_part_way_is_not_a_rollout(shop, running, monkeypatch):
    monkeypatch.setattr("jobtide.scaledjob.local.manifests._SETTLE_S", 30)
    shop.add(1)
    async with running(shop.scaled_job(**IMMEDIATE)) as runner:
        await aeventually(shop.versions, ["v1"])
        shop.save(shop.scaled_job(**IMMEDIATE, container={"args": None}))
        await aconsistently(lambda: (generation(runner), shop.signalled()), (1, []), seconds=1)


async def test_a_template_that_cannot_run_ends_nothing_until_it_is_fixed(shop, running):
    shop.add(1)
    async with running(shop.scaled_job(**IMMEDIATE)) as runner:
        workers = await aeventually(shop.running)
        shop.save(shop.scaled_job(**IMMEDIATE, container={"command": ["no-such-program"]}))
        await aeventually(lambda: "no-such-program" in obstacle(runner))
        await aconsistently(shop.signalled, [], seconds=0.5)
        shop.save(shop.scaled_job("v2", **IMMEDIATE))
        await aeventually(shop.signalled, workers)


async def test_a_removed_scaled_job_drains_and_may_come_back(shop, running):
    shop.add(1)
    async with running(shop.scaled_job(**IMMEDIATE)) as runner:
        workers = await aeventually(shop.running)
        shop.save()
        await aeventually(lambda: obstacle(runner), "it is no longer in the files")
        shop.add(3)
        await aconsistently(shop.running, workers, seconds=1.2)
        shop.save(shop.scaled_job(**IMMEDIATE))
        await aeventually(shop.versions, ["v1", "v1"])
    assert shop.signalled() == []


@pytest.mark.parametrize("group", ["keda.sh", "jobtide.sh"])
async def test_an_edit_outside_the_template_keeps_the_workers(shop, running, group):
    shop.add(5)
    async with running(shop.scaled_job(**IMMEDIATE)):
        await aeventually(shop.versions, ["v1"] * 2)
        shop.save(shop.scaled_job(**IMMEDIATE | {"group": group, "maxReplicaCount": 3}))
        await aeventually(shop.versions, ["v1"] * 3)
        await aconsistently(lambda: (len(shop.started()), shop.signalled()), (3, []), seconds=0.5)


async def test_a_save_replaces_a_job_whose_workers_keep_failing(shop, running):
    def causes():
        return [why.message for report in runner.reports() for _, why in report.plan.stuck]

    shop.add(1)
    settings = {"maxReplicaCount": 1, "job": {"backoffLimit": 100}}
    broken = {"command": ["sh", "-c", "exit 3"]}
    async with running(shop.scaled_job(container=broken, **settings)) as runner:
        await aeventually(causes, ["container worker keeps ending with exit code 3"])
        shop.save(shop.scaled_job("v2", **settings))
        await aeventually(shop.versions, ["v2"])
        await aeventually(causes, [])
