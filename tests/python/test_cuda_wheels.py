"""CUDA's libraries are found where NVIDIA's wheels put them. tools/check-install does this with the real ones."""

import os
import subprocess
import sys

import pytest
import tensorc

SCRIPT = "import tensorc; print(*map(tensorc._core.find_cuda_library, ['nvrtc', 'cublas', 'cusolver']))"


@pytest.mark.parametrize(
    "files",
    [
        ["cuda_nvrtc/lib/libnvrtc.so.12", "cublas/lib/libcublas.so.12", "cusolver/lib/libcusolver.so.11"],
        ["cu13/lib/libnvrtc.so.13", "cu13/lib/libcublas.so.13", "cu13/lib/libcusolver.so.12"],
    ],
    ids=["12", "13"],
)
def test_wheels_come_before_the_system(files, tmp_path):
    with pytest.raises(tensorc.Error) as missing:
        tensorc._core.find_cuda_library("none")
    if "built without CUDA" in str(missing.value):
        pytest.skip("tensorc was built without CUDA")
    assert "pip install 'tensorc[cu13]'" in str(missing.value)

    paths = [tmp_path / "nvidia" / file for file in files]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["cc", "-shared", "-x", "c", "-", "-o", path], input=b"int stand_in;", check=True)
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    found = subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment, text=True).split()
    assert found == [str(path) for path in paths]
