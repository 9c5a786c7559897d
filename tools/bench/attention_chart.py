"""Forward attention on a GPU beside the fused kernels that people use for it, as a small SVG for a page."""

from collections.abc import Iterator
from html import escape
from pathlib import Path

from report import three_digits
from results import RECORDED_MARK, SUBJECT, Entry, Outcome, Results
from suite import GRADIENT_SUFFIX, formula_signature

# There is no background, so every colour is a middle tone, which shows on light and dark pages alike.
_INK = "#757c86"
_SERIES = {
    SUBJECT: ("tensorc", "#e8590c"),
    "cudnn": ("cuDNN", "#4c86d6"),
    "flash": ("FlashAttention-2", "#9aa4b1"),
    "flex": ("FlexAttention", "#3fa48c"),
}

_MARGIN = 8
_LEAST_WIDTH = 640
_TITLE_Y, _LEGEND_Y, _BASE_Y, _HEIGHT = 20, 44, 250, 276
_TALLEST_BAR = 176
_BAR_PITCH, _BAR_GAP, _ROW_GAP = 30, 3, 24
_SWATCH = 11
_LETTER_WIDTH = 7  # A bound for the fonts that a viewer may choose.

Bars = dict[str, Outcome]


def _bars(entry: Entry) -> Bars:
    """tensorc keeps its place where it has no time, so that a failure shows."""
    peers = ((peer + mark) for peer in _SERIES if peer != SUBJECT for mark in ("", RECORDED_MARK))
    timed = {name: outcome for name in peers if (outcome := entry.outcomes.get(name)) and outcome.us}
    return {SUBJECT: entry.own, **timed} if timed else {}


def _is_charted(entry: Entry) -> bool:
    is_forward = not entry.name.partition("@")[0].endswith(GRADIENT_SUFFIX)
    return entry.group == "attention" and entry.inputs == formula_signature("cuda") and is_forward


def _text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x:g}" y="{y:g}"{style and " "}{style}>{escape(content, quote=False)}</text>'


def _box(x: float, bottom: float, width: float, height: float, name: str) -> str:
    _, colour = _SERIES[name.removesuffix(RECORDED_MARK)]
    return f'<rect x="{x:g}" y="{bottom - height:g}" width="{width:g}" height="{height:g}" fill="{colour}"/>'


def _legend(rows: list[tuple[str, Bars]]) -> Iterator[str]:
    names = {name for _, bars in rows for name in bars}
    x = _MARGIN
    for name, (label, _) in _SERIES.items():
        is_recorded = name + RECORDED_MARK in names
        if name in names or is_recorded:
            text = f"{label} (another run)" if is_recorded else label
            yield _box(x, _LEGEND_Y + 1, _SWATCH, _SWATCH, name)
            yield _text(x + 1.5 * _SWATCH, _LEGEND_Y, text)
            x += 4 * _SWATCH + _LETTER_WIDTH * len(text)


def _row_width(name: str, bars: Bars) -> int:
    return max(_BAR_PITCH * len(bars), _LETTER_WIDTH * len(name)) + _ROW_GAP


def _row(centre: float, name: str, bars: Bars, longest_us: float) -> Iterator[str]:
    yield '<g text-anchor="middle">'
    yield _text(centre, _BASE_Y + 18, name)
    for place, (contestant, outcome) in enumerate(bars.items()):
        x = centre + _BAR_PITCH * (place - (len(bars) - 1) / 2)
        height = round(_TALLEST_BAR * (outcome.us or 0) / longest_us, 1)
        yield _box(x - (_BAR_PITCH - _BAR_GAP) / 2, _BASE_Y, _BAR_PITCH - _BAR_GAP, height, contestant)
        figure = three_digits(outcome.us).replace(",", "") if outcome.us else outcome.status.value
        own = f' font-weight="bold" fill="{_SERIES[SUBJECT][1]}"' if contestant == SUBJECT else ""
        yield _text(x, _BASE_Y - height - 4, figure, f'font-size="11"{own}')
    yield "</g>"


def save_attention_chart(results: Results, path: Path) -> None:
    """Draws the rows on which one of those kernels ran. With no such row, it leaves no file."""
    rows = [(entry.name, bars) for entry in results.entries if _is_charted(entry) and (bars := _bars(entry))]
    if not rows:
        path.unlink(missing_ok=True)
        return
    longest_us = max(outcome.us or 0 for _, bars in rows for outcome in bars.values())
    title = ", ".join(["Forward attention", *results.notes[:1]]) + ": µs a call, less is better"
    width = max(sum(_row_width(*row) for row in rows) + 2 * _MARGIN, _LEAST_WIDTH)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{_HEIGHT}" viewBox="0 0 {width} {_HEIGHT}"',
        f'  font-family="Helvetica, Arial, sans-serif" font-size="13" fill="{_INK}">',
        f"<title>{escape(title)}</title>",
        _text(_MARGIN, _TITLE_Y, title, 'font-size="14" font-weight="bold"'),
        *_legend(rows),
    ]
    x = _MARGIN
    for name, bars in rows:
        lines += _row(x + _row_width(name, bars) / 2, name, bars, longest_us)
        x += _row_width(name, bars)
    lines += [f'<path d="M{_MARGIN} {_BASE_Y + 0.5}H{x}" stroke="{_INK}"/>', "</svg>", ""]
    path.write_text("\n".join(lines), encoding="utf-8")
