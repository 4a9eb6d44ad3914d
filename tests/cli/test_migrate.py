import errno
import json
import os

import pytest

from jobtide.manifests.files import SourceFile
from tests.support.cli import jobtide
from tests.support.examples import ROOT
from tests.support.manifests import scaled_job

OLD = (ROOT / "examples" / "keda-rabbitmq.yaml").read_text()
NEW = OLD.replace("keda.sh/v1alpha1", "jobtide.sh/v1alpha1").replace(
    "strategy: accurate", "strategy: exact  # was accurate"
)


@pytest.fixture
def folder(tmp_path):
    for name in ("a.yaml", "b.yaml"):
        (tmp_path / name).write_text(OLD)
    return tmp_path


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_it_prints_the_manifest_alone_and_changes_no_file(folder):
    result = jobtide("migrate", folder / "a.yaml")
    assert (result.exit_code, result.stdout) == (0, NEW)
    assert "accurate becomes exact" in result.stderr
    assert contents(folder) == {"a.yaml": OLD, "b.yaml": OLD}


def test_several_files_print_as_one_stream(folder):
    (folder / "a.yaml").write_text(json.dumps(scaled_job(group="keda.sh")))
    (folder / "b.yaml").write_text(f"\ufeff{OLD.rstrip()}")
    (folder / "values.yaml").write_text("replicas: 1\n")
    stream = SourceFile("-", jobtide("migrate", folder).stdout_bytes)
    assert stream.findings == []
    assert [document.group for document in stream.documents] == ["jobtide.sh"] * 3


def test_writing_keeps_modes_and_links_and_touches_nothing_twice(folder):
    (folder / "a.yaml").chmod(0o640)
    (folder / "link.yaml").symlink_to("a.yaml")
    result = jobtide("migrate", "--write", folder / "link.yaml", folder)
    assert (result.exit_code, result.stdout) == (0, "")
    assert contents(folder) == {"a.yaml": NEW, "b.yaml": NEW, "link.yaml": NEW}
    assert (folder / "link.yaml").is_symlink()
    written = (folder / "a.yaml").stat()
    assert written.st_mode & 0o777 == 0o640
    assert jobtide("migrate", "--write", folder).stderr == "0 objects migrated\n"
    assert (folder / "a.yaml").stat().st_ino == written.st_ino


@pytest.mark.parametrize("flags", [[], ["--write"]])
def test_one_unreadable_file_stops_everything(folder, flags):
    (folder / "b.yaml").write_text("a: {{ b }}\n")
    result = jobtide("migrate", folder, *flags)
    assert (result.exit_code, result.stdout) == (1, "")
    assert "b.yaml:1: error: an unrendered" in result.stderr
    assert (folder / "a.yaml").read_text() == OLD


def test_a_full_disk_changes_no_file_and_leaves_none_behind(folder, monkeypatch):
    room = iter([True, False])

    def fsync(_):
        if not next(room):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    result = jobtide("migrate", "--write", folder)
    assert result.exit_code == 2
    assert "b.yaml: No space left" in result.stderr
    assert contents(folder) == {"a.yaml": OLD, "b.yaml": OLD}


def test_an_unsupported_trigger_fails_and_is_printed_unchanged():
    text = OLD.replace("type: rabbitmq", "type: zzz")
    result = jobtide("migrate", "-", stdin=text)
    assert (result.exit_code, result.stdout) == (1, text)


def test_an_empty_pipe_is_no_success():
    assert jobtide("migrate", "-", stdin="").exit_code == 2


def test_standard_input_cannot_be_written():
    assert jobtide("migrate", "--write", "-", stdin=OLD).exit_code == 2


def test_warnings_come_first_and_a_repeated_note_once(folder):
    (folder / "c.yaml").write_text(json.dumps(scaled_job(group="keda.sh")))
    lines = jobtide("migrate", folder).stderr.splitlines()
    assert [line.split(": ")[1] for line in lines[:-1]] == ["warning", "note", "note", "note"]
    [note] = [line for line in lines if "lets running Jobs finish" in line]
    assert f"(also at {folder}/b.yaml:20, {folder}/c.yaml:1)" in note
