"""Measures tensorc side by side with PyTorch, JAX, CuPy or NumPy, and specialized kernels. See docs/benchmark.md."""

import argparse
import math
import os
import sys
from pathlib import Path

import suite
from attention_chart import save_attention_chart
from plot import save_plot
from report import as_markdown, as_text
from results import Log, Status, add_recorded, read_recorded, read_results
from run import PEERS, Settings, run
from worker import WorkerError


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def count(text: str) -> int:
    positive(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python tools/bench", description=__doc__)
    add = parser.add_argument
    large = f"each extent above {suite.LARGEST_SMALL_EXTENT}"
    add("rows", nargs="*", help="programs, formulas, groups or names, with wildcards (default: all)")
    add("--device", choices=PEERS, default="cpu")
    add("--peers", type=lambda text: text.split(","), metavar="A,B", help="the peers to run, or none (default: all)")
    add("--backend", action="store_true", help="also run tensorc as the backend of torch.compile")
    add("--recorded", type=Path, metavar="TSV", help="take the times of peers that do not run from this file")
    add("--size", type=count, nargs="+", default=[], metavar="N", help=f"replace {large}")
    add("--scale", type=positive, nargs="+", default=[], metavar="X", help=f"multiply {large}")
    add("--extra", type=Path, metavar="TSV", help="more rows, laid out like suite.tsv")
    add("--transpositions", type=Path, metavar="FILE", help="more rows: lines like 'ab->ba', a tab, 'a=3,b=4'")
    add("--budget", type=positive, default=math.inf, metavar="S", help="skip what is left after so many seconds")
    add("--timeout", type=positive, default=180, metavar="S", help="for one timing (default: %(default)s)")
    add("--jobs", type=count, default=min((os.cpu_count() or 1) // 2, 6), help="processes that compile peers ahead")
    add("--report", type=Path, metavar="TSV", help="measure nothing, and present these earlier results")
    add("-o", "--output", type=Path, default=Path("build/bench"), metavar="FOLDER", help="default: %(default)s")
    return parser.parse_intermixed_args()


def chosen_rows(arguments: argparse.Namespace) -> list[suite.AnyRow]:
    standard: list[suite.AnyRow] = list(suite.read_rows(suite.SUITE, arguments.device))
    standard += suite.read_formulas(arguments.device)
    added: list[suite.AnyRow] = list(suite.read_rows(arguments.extra, arguments.device)) if arguments.extra else []
    added += suite.read_transpositions(arguments.transpositions) if arguments.transpositions else []
    if arguments.rows:
        rows = suite.choose(standard + added, arguments.rows)
    else:
        rows = added if arguments.extra or arguments.transpositions else standard
    if not rows:
        raise suite.UsageError("the files given have no rows for this device")
    resizings = [suite.Resizing(size=size) for size in arguments.size]
    resizings += (suite.Resizing(factor=factor) for factor in arguments.scale)
    return list(dict.fromkeys([row.resized(resize) for row in rows for resize in resizings] or rows))


def chosen_peers(arguments: argparse.Namespace) -> list[str]:
    specialists = (name for row in suite.read_formulas(arguments.device) for name in row.specialists)
    known = [*PEERS[arguments.device], *dict.fromkeys(specialists)]
    names = arguments.peers or known
    if unknown := [name for name in names if name not in (*known, "none")]:
        raise suite.UsageError(f"{unknown[0]} is not one of this device's peers: {', '.join(known)}")
    return [name for name in known if name in names]


def measure(arguments: argparse.Namespace) -> Path:
    rows = chosen_rows(arguments)
    settings = Settings(
        arguments.device,
        chosen_peers(arguments),
        arguments.jobs,
        arguments.budget,
        arguments.timeout,
        arguments.backend,
    )
    log = Log(arguments.output / "results.tsv")
    try:
        run(rows, settings, log)
    except KeyboardInterrupt:
        log.note(["interrupted"])
    return log.path


def main(arguments: argparse.Namespace) -> int:
    recorded = read_recorded(arguments.recorded) if arguments.recorded else None
    arguments.output.mkdir(parents=True, exist_ok=True)
    results = read_results(arguments.report or measure(arguments))
    if recorded:
        add_recorded(results, recorded)
    print(as_text(results), end="", flush=True)
    (arguments.output / "table.md").write_text(as_markdown(results))
    save_plot(results, arguments.output / "plot.png")
    save_attention_chart(results, arguments.output / "attention.svg")
    return int(any(entry.own.status in (Status.WRONG, Status.FAILED, Status.ABSENT) for entry in results.entries))


if __name__ == "__main__":
    try:
        sys.exit(main(parse_arguments()))
    except (suite.UsageError, OSError, UnicodeDecodeError) as error:
        print(f"bench: {error}", file=sys.stderr)
        sys.exit(2)
    except WorkerError as error:
        sys.exit(f"bench: cannot start measuring: {error}")
