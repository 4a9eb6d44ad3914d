import pytest

from tests.scalers.harnesses.forgejo import Forgejo


@pytest.fixture
async def forge(stand_in):
    return await stand_in(Forgejo)


@pytest.mark.parametrize(
    ("scope", "want"),
    [
        ({}, 7),
        ({"global": ""}, 4),
        ({"owner": "acme"}, 7),
        ({"org": "acme"}, 3),
        ({"org": "acme", "owner": "acme", "repo": "app"}, 1),
    ],
)
async def test_the_narrowest_scope_is_counted(forge, scope, want):
    for n, repo in ((1, "acme/app"), (2, "acme/lib"), (4, "ann/notes")):
        await forge.add(n, repo)
    assert await forge.count(**scope) == want


async def test_labels_stay_text(forge):
    await forge.add(2, runs_on=("c++", "a&b"))
    await forge.add(1, runs_on=("c++", "gpu"))
    assert await forge.count(labels="c++, a&b") == 2


async def test_a_scope_that_does_not_exist_is_unknown(forge):
    assert "orgs/other" in str(await forge.error(org="other"))


@pytest.mark.parametrize("org", ["..", "acme/../../admin", "acme?"])
async def test_a_name_cannot_change_the_path(forge, org):
    assert "metadata.org" in str(await forge.error(org=org))
    assert not forge.seen


async def test_a_repository_without_its_owner_gets_a_warning(forge):
    await (source := forge.source(repo="app")).read()
    assert ["without owner" in each.message for each in source.warnings] == [True]
