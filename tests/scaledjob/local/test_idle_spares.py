"""`jobtide run` replaces spare workers of an old template too."""

from tests.support.waiting import aconsistently, aeventually


async def test_spares_are_replaced_after_a_restart_unless_a_file_has_come_and_gone(shop, running):
    def version(name):
        return shop.scaled_job(name, minReplicaCount=2, maxReplicaCount=2)

    async with running(version("v1")):
        await aeventually(shop.versions, ["v1"] * 2)
    first = shop.started()
    async with running(version("v2")):
        await aeventually(shop.signalled, first)
        shop.release(*first)
        await aeventually(shop.versions, ["v2"] * 2)

    shop.add(1)
    for file in (shop.folder / "inbox").iterdir():
        file.unlink()
    async with running(version("v3")):
        await aconsistently(shop.signalled, first)
