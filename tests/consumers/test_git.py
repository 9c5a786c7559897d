"""FetchContent from a git URL."""

import os
import shutil

from consumer import HERE, PRODUCT_AND_FAULT, ROOT, run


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
    """This is also the one build without CUDA or OpenCL, and without optimization."""
    for name in ("git", "package"):
        shutil.copytree(HERE / name, name)
    options = [f"-DTENSORC_URL={publish(tmp_path / 'origin')}", "-DCMAKE_UNITY_BUILD=ON"]
    options += ["-DTENSORC_WITH_CUDA=OFF", "-DTENSORC_WITH_OPENCL=OFF"]
    run("cmake", "-S", "git", "-B", "build", "-G", "Ninja", *options)
    run("cmake", "--build", "build", "--parallel", str(len(os.sched_getaffinity(0))))
    assert run("build/app") == PRODUCT_AND_FAULT
