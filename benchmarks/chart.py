"""Results as an SVG bar chart. It brings its own background, so it reads well on any page."""

from html import escape

from measure import duration

WIDTH, MARGIN, LABELS, BARS, ROW = 720, 20, 230, 350, 20
#: A bar is cut at this many times the fastest peer's, which would otherwise be too short to compare.
LONGEST = 3
STYLE = """
text { font: 13px system-ui, -apple-system, "Segoe UI", Helvetica, Arial, sans-serif; fill: #59636e }
.strong { font-weight: 600; fill: #1f2328 }
.page { fill: #fff; stroke: #d1d9e0 } .ours { fill: #0969da } .peer { fill: #afb8c1 }
.cut { stroke: #fff; stroke-width: 4 }
@media (prefers-color-scheme: dark) {
  text { fill: #9198a1 } .strong { fill: #f0f6fc }
  .page { fill: #0d1117; stroke: #3d444d } .ours { fill: #4493f8 } .peer { fill: #656c76 }
  .cut { stroke: #0d1117 }
}
"""


def text(x, y, words, style="", anchor="start"):
    return f'<text x="{x:.0f}" y="{y}" class="{style}" text-anchor="{anchor}">{escape(words)}</text>'


def bars(result, y):
    seconds, left = result.seconds, MARGIN + LABELS
    full = min(max(seconds.values()), LONGEST * max(seconds["sayso"], seconds[result.against]))
    for name, taken in seconds.items():
        ours, length = name.startswith("sayso"), max(BARS * min(taken / full, 1), 2)
        yield text(left - 10, y, name, "strong" * ours, "end")
        style = "ours" if ours else "peer"
        yield f'<rect x="{left}" y="{y - 11}" width="{length:.1f}" height="13" rx="2" class="{style}"/>'
        if taken > full:
            yield f'<path d="M{left + BARS - 16} {y - 13}l-8 17" class="cut"/>'
        yield text(left + length + 8, y, duration(taken), "strong" * ours)
        y += ROW


def draw(results, caption):
    shapes, y = [], MARGIN + 12
    for result in results:
        shapes += [text(MARGIN, y, result.work, "strong"), *bars(result, y + ROW + 2)]
        y += ROW * (len(result.seconds) + 2) - 4
    summary = escape(" ".join(" ".join(str(result).split()) + "." for result in results))
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" viewBox="0 0 {WIDTH} {y + MARGIN}">',
        f"<title>sayso beside its peers</title><desc>{summary}</desc><style>{STYLE}</style>",
        f'<rect x="0.5" y="0.5" width="{WIDTH - 1}" height="{y + MARGIN - 1}" rx="6" class="page"/>',
        *shapes,
        text(MARGIN, y, f"{caption} Each group has its own scale."),
        "</svg>\n",
    ]
    return "\n".join(lines)
