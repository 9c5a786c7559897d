import resource
import subprocess
from pathlib import Path

import pytest
from cli import CLI, assert_refused, call, output, records

PROGRAM = ("tril(A) * 2", "A=[[1, 2], [3, 4]]")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TENSORC_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def assert_runs():
    assert records(*PROGRAM)[0]["data"] == [2, 0, 6, 8]


def test_a_second_process_reuses_the_entry(folder):
    assert_runs()
    (entry,) = folder.iterdir()
    inode = entry.stat().st_ino
    assert_runs()
    assert [file.stat().st_ino for file in folder.iterdir()] == [inode]


def test_a_damaged_entry_is_replaced(folder):
    assert_runs()
    (entry,) = folder.iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(whole[: len(whole) // 2])
    assert_runs()
    assert entry.read_bytes() == whole


def test_processes_race_for_one_entry(folder):
    racers = [subprocess.Popen([CLI, "run", *PROGRAM], stdout=subprocess.PIPE, text=True) for _ in range(8)]
    answers = {(racer.communicate()[0], racer.returncode) for racer in racers}
    assert answers == {(output("run", *PROGRAM), 0)}
    assert len(list(folder.iterdir())) == 1


def test_a_full_disk_leaves_nothing_behind(folder):
    output("run", *PROGRAM, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)))
    assert list(folder.glob("*")) == []


def test_clear_removes_only_entries(folder):
    assert_runs()
    (folder / "notes.tensorc").write_text("mine")
    assert f"folder   {folder}\nentries  1\n" in output("cache")
    assert "entries  0\n" in output("cache", "--clear")
    assert [file.name for file in folder.iterdir()] == ["notes.tensorc"]


def test_the_environment_chooses_the_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    assert_runs()
    assert "is off" in output("cache", "--clear")
    assert list(Path().iterdir()) == []

    monkeypatch.delenv("TENSORC_CACHE_DIR")
    assert str(tmp_path / "xdg/tensorc") in output("cache")
    monkeypatch.setenv("XDG_CACHE_HOME", "relative")
    assert str(tmp_path / "home/.cache/tensorc") in output("cache")


def test_the_limit_can_be_set(folder, monkeypatch):
    monkeypatch.setenv("TENSORC_CACHE_MIB", "7")
    assert "of 7 MiB" in output("cache")
    monkeypatch.setenv("TENSORC_CACHE_MIB", "7G")
    assert_refused(call("cache"), "TENSORC_CACHE_MIB", "7G")
