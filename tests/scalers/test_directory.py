import pytest

from tests.scalers.harness import Harness
from tests.triggers.kit import count


class Directory(Harness):
    type = "directory"
    networked = False
    includes_held = False

    def metadata(self, port):
        return {"path": self.folder}

    async def add(self, n):
        for number in range(n):
            (self.folder / str(number)).touch()

    async def take(self, n):
        for number in range(n):
            (self.folder / str(number)).unlink()


@pytest.mark.parametrize(("pattern", "want"), [("", 2), ("*.csv", 1), (".*", 1)])
async def test_only_matching_files_are_counted(triggers, tmp_path, pattern, want):
    for name in ("a.csv", "b.txt", ".partial.csv"):
        (tmp_path / name).touch()
    (tmp_path / "folder.csv").mkdir()
    assert await count(triggers.open("directory", {"path": tmp_path, "pattern": pattern})) == want


async def test_a_missing_folder_is_not_empty(triggers, tmp_path):
    source = triggers.open("directory", {"path": tmp_path / "in"})
    assert await count(source) == f"{tmp_path / 'in'}: no such file or directory"
    (tmp_path / "in").mkdir()
    assert await count(source) == 0


async def test_a_file_that_arrives_does_not_hide_one_that_was_taken(triggers, tmp_path):
    (tmp_path / "a").touch()
    source = triggers.open("directory", {"path": tmp_path})
    before = await source.read()
    (tmp_path / "a").unlink()
    (tmp_path / "b").touch()
    after = await source.read()
    assert (after.count, after.taken - before.taken) == (1, 1)
