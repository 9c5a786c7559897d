"""Results as a bar chart."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter
from results import Results


def save_plot(results: Results, path: Path) -> None:
    """Draws each row's ratio and target or, in a run without peers, its share of a copy."""
    has_peers = any(entry.ratio for entry in results.entries)
    bars = [(each, value) for each in results.entries if (value := each.ratio if has_peers else each.own.copy_share)]
    if not bars:
        path.unlink(missing_ok=True)
        return
    figure = Figure(figsize=(9, 1.6 + 0.22 * len(bars)), layout="constrained")
    axes = figure.subplots()
    origin = 1 if has_peers else 0
    for group in dict.fromkeys(entry.group for entry, _ in bars):
        places = [place for place, (entry, _) in enumerate(bars) if entry.group == group]
        values = [bars[place][1] for place in places]
        drawn = axes.barh(places, [value - origin for value in values], left=origin, label=group)
        axes.bar_label(drawn, [f"{value:.3g}" for value in values], padding=3, fontsize=7)
    if has_peers:
        if targets := [(entry.target, place) for place, (entry, _) in enumerate(bars) if entry.target]:
            axes.scatter(*zip(*targets, strict=True), marker="|", color="black", label="target", zorder=3)
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
    axes.use_sticky_edges = not has_peers
    axes.margins(x=0.1)
    axes.axvline(1, color="gray", linewidth=0.8)
    axes.set_yticks(range(len(bars)), [entry.name for entry, _ in bars], fontsize=8)
    axes.set_ylim(len(bars) - 0.4, -0.6)
    axes.set_xlabel("the fastest peer's time over tensorc's" if has_peers else "tensorc's share of a plain copy")
    axes.set_title(results.notes[0] if results.notes else "")
    figure.legend(loc="outside right upper", fontsize=8)
    figure.savefig(path, dpi=130)
