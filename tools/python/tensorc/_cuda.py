"""Where NVIDIA's wheels, which PyTorch and JAX also depend on, keep CUDA's libraries."""

import os
import sys

# CUDA 13 has one folder, and CUDA 12 one for each library.
_PARTS = ("cu13", "cuda_nvrtc", "cublas", "cusolver")


def library_folders() -> list[bytes]:
    folders = (f"{entry or '.'}/nvidia/{part}/lib" for entry in sys.path for part in _PARTS)
    # Unlike `Path.is_dir`, this does not raise where a folder cannot be read.
    return [os.fsencode(os.path.realpath(folder)) for folder in folders if os.access(folder, os.X_OK)]
