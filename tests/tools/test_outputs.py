"""An output file is replaced whole or not at all, whatever its path leads to."""

import io
import os
import resource
import signal
import stat
import tempfile
from pathlib import Path

import numpy as np
import pytest
from cli import assert_refused, call, output

each_format = pytest.mark.parametrize("name", ["out.npy", "out.npz", "out.csv", "out.safetensors"])


def save(name, **options):
    return call("run", "A", "A=i8:[1, 2]", "-o", name, **options)


def assert_saved(content):
    if content.startswith((b"PK", b"\x93NUMPY")):
        loaded = np.load(io.BytesIO(content))
        assert (loaded if isinstance(loaded, np.ndarray) else loaded["A"]).tolist() == [1, 2]
    else:
        assert content == b"1\n2\n" or content[8 + int.from_bytes(content[:8], "little") :] == b"\1\2"


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def size_limit(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


@each_format
def test_failed_write_keeps_the_old_file(name):
    Path(name).write_text("old")
    done = call("run", "A", "A=f32[300,300]", "-o", name, preexec_fn=size_limit(100_000))
    assert_refused(done, name, "too large", status=1)
    assert files() == {name: b"old"}


def test_failed_export_keeps_both_old_files():
    words = ["--name", "f", "--target", "sm_90", "-o", "."]
    output("export", "A", "A=f32[3]", *words)
    before = files()
    assert_refused(call("export", "exp(A)", "A=f64[9]", *words, preexec_fn=size_limit(1200)), "f.cu", status=1)
    assert files() == before


@each_format
def test_a_kill_in_mid_write_leaves_nothing(name, mock):
    try:
        os.close(os.open(".", os.O_WRONLY | os.O_TMPFILE))
    except OSError:
        pytest.skip("this file system has no unnamed files")
    Path(name).write_text("old")
    environment = {**os.environ, "LD_PRELOAD": str(mock("kill.c")), "ASAN_OPTIONS": "verify_asan_link_order=0"}
    assert save(name, env=environment).returncode == -signal.SIGKILL
    assert files() == {name: b"old"}


@each_format
def test_replacing_keeps_links_owner_and_permissions(name):
    real = Path("real")
    real.write_text("old")
    real.chmod(0o640)
    owner = os.getuid() or 1234
    os.chown(real, owner, -1)
    Path(name).symlink_to(real)
    assert save(name).stdout == ""
    assert Path(name).is_symlink()
    assert_saved(real.read_bytes())
    assert (stat.S_IMODE(real.stat().st_mode), real.stat().st_uid) == (0o640, owner)


@each_format
def test_a_link_may_lead_to_a_new_file(name):
    Path("folder").mkdir()
    Path("folder/link").symlink_to("new")
    Path(name).symlink_to("folder/link")
    save(name)
    assert_saved(Path("folder/new").read_bytes())


@each_format
@pytest.mark.parametrize(
    ("target", "cause", "status"),
    [(None, "symbolic links", 2), (".", "directory", 2), ("no/x", "No such", 2), ("/dev/full", "No space", 1)],
)
def test_places_that_cannot_be_written(name, target, cause, status):
    Path(name).symlink_to(target or name)
    assert_refused(save(name), name, cause, status=status)
    assert Path(name).is_symlink()


@pytest.mark.skipif(os.getuid() == 0, reason="root may write to anything")
def test_a_read_only_file_stays():
    Path("out.npy").touch(0o444)
    assert_refused(save("out.npy"), "Permission denied")
    assert files() == {"out.npy": b""}


@each_format
def test_pipes(name):
    os.mkfifo(name)
    reader = os.open(name, os.O_RDONLY | os.O_NONBLOCK)
    save(name)
    assert_saved(os.read(reader, 1000))
    os.close(reader)


@each_format
def test_descriptors(name):
    Path(name).symlink_to("/dev/fd/1")
    with tempfile.TemporaryFile(dir=".") as file:
        save(name, stdout=file)
        assert_saved(file.read())


def test_full_disk_and_closed_pipe():
    with Path("/dev/full").open("w") as full:
        assert_refused(call("ops", stdout=full), "No space", status=1)
    reader, writer = os.pipe()
    os.close(reader)
    done = call("ops", stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, "")


@pytest.mark.parametrize("name", ["o.mat", "o.H5", "o.pt", "o.TSV", "o.npy.gz", "o.mtx", "o.png", ".json"])
def test_the_name_of_another_format_is_refused(name):
    assert_refused(call("run", "A", "A=[1]", "-o", name), name, "another format")
    assert not Path(name).exists()


@pytest.mark.parametrize("name", ["o", "o.tmp", "run.1", "o.NPY", "o.csv.npy", "o.NPZ"])
def test_any_other_name_is_written_and_read(name):
    output("run", "A", "A=[1]", "-o", name)
    assert Path(name).read_bytes().startswith(b"PK" if name == "o.NPZ" else b"\x93NUMPY")
    assert output("run", "A", f"A={name}") == "[1.]\n"
