"""FetchContent from a git URL."""

import os
import shutil
from pathlib import Path

from consumer import BUILD, HERE, PRODUCT_AND_FAULT, ROOT, run


def publish(folder):
    """Makes a repository of the working tree, changes that are not committed included, and returns its URL."""
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for command in (["init", "--initial-branch=main"], ["add", "."], ["commit", "--message=Publish"]):
        run("git", *author, *command, cwd=folder)
    return folder.as_uri()


def test_fetch_content(tmp_path):
    for name in ("git", "package"):
        shutil.copytree(HERE / name, name)
    configure = ["cmake", "-S", "git", "-G", "Ninja", "-C", BUILD / "same_flags.cmake"]
    configure += [f"-DTENSORC_URL={publish(tmp_path / 'origin')}", f"-DFETCHCONTENT_BASE_DIR={tmp_path / 'fetched'}"]
    run(*configure, "-B", "first")
    # Only a build directly inside the sources finds its objects in ccache, so they are fetched beforehand.
    build = Path("fetched/tensorc-src/build")
    run(*configure, "-B", build)
    run("cmake", "--build", build, "--parallel", str(len(os.sched_getaffinity(0))))
    assert run(build / "app") == PRODUCT_AND_FAULT
