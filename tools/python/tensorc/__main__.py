"""Runs the `tensorc` program that a wheel carries."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from tensorc._cuda import library_folders


def main() -> NoReturn:
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    if folders := library_folders():
        os.environb[b"LD_LIBRARY_PATH"] = b":".join(filter(None, [*folders, os.environb.get(b"LD_LIBRARY_PATH")]))
    os.execv(Path(__file__).parent / "bin" / "tensorc", ["tensorc", *sys.argv[1:]])


if __name__ == "__main__":
    main()
