"""Medians, ratios to the targets, and a plot."""

import statistics

QUIX, STREAMS = "Quix Streams", "Kafka Streams"


def _tables():
    for table in "boxes", "records", "logs", "machines":
        for heat in "hot", "cold":
            goal = 2 if (table, heat) == ("boxes", "hot") else 1
            yield f"{table} {heat}", "rate", (f"sets {heat}", QUIX), goal


# Foldbox's figure for a work and unit, the (work, system) that it is divided by, and the goal.
# For a rate the ratio should reach the goal. For a time it should stay below.
TARGETS = [
    ("sets cold", "rate", ("sets cold", STREAMS), 2),
    ("sets hot, long", "rate", ("sets hot, long", STREAMS), 1),
    ("sets hot", "rate", ("sets hot", QUIX), 4),
    ("sets cold", "rate", ("sets cold", QUIX), 2.5),
    ("sets hot, long, Publisher", "rate", ("sets hot, long", STREAMS), 2),
    ("sets hot, Avro", "rate", ("sets hot", "Foldbox"), 0.5),
    *_tables(),
    ("machines hot, no ids", "rate", ("sets hot", QUIX), 1),
    ("HTTP, one caller", "p50_ms", ("HTTP, one caller", "Restate"), 0.5),
    ("HTTP, one caller", "p99_ms", ("HTTP, one caller", "Restate"), 1),
    ("HTTP, 64 callers", "rate", ("HTTP, 64 callers", "Restate"), 8),
    ("embedded, one caller", "rate", ("embedded, one caller", "DBOS"), 10),
    ("embedded, three steps", "rate", ("embedded, three steps", "DBOS"), 20),
    ("embedded, foldbox apply", "rate", ("sets hot", "Foldbox"), 1),
    ("size: sets cold, ten times", "rate", ("size: sets cold", "Foldbox"), 0.7),
]


def markdown(samples):
    medians = _medians(samples)
    lines = ["| Work | System | Measure | Median | Range | Runs |", "|---|---|---|--:|--:|--:|"]
    for (work, system, unit), values in sorted(samples.items()):
        spread = f"{_figure(min(values))} to {_figure(max(values))}"
        median = _figure(medians[work, system, unit])
        lines.append(f"| {work} | {system} | {unit} | {median} | {spread} | {len(values)} |")
    lines += ["", "| Foldbox on | Against | Ratio | Goal | Met |", "|---|---|--:|--:|---|"]
    for work, unit, (other_work, other), goal in TARGETS:
        ours, theirs = medians.get((work, "Foldbox", unit)), medians.get((other_work, other, unit))
        if ours and theirs:
            met = ours / theirs >= goal if unit == "rate" else ours / theirs <= goal
            cells = f"{work} ({unit})", f"{other}, {other_work}", f"{ours / theirs:.2f}", goal
            lines.append(f"| {' | '.join(map(str, cells))} | {'yes' if met else 'NO'} |")
    return "\n".join(lines)


def plot(samples, path):
    """One panel for each work on which Foldbox has a peer."""
    from matplotlib.figure import Figure

    panels = {}
    for (work, system, unit), median in _medians(samples).items():
        if unit == "rate":
            panels.setdefault(work, {})[system] = median
    panels = {work: rates for work, rates in panels.items() if len(rates) > 1}
    if not panels:
        return
    heights = [len(rates) + 0.4 for rates in panels.values()]
    figure = Figure(figsize=(8, 0.42 * sum(heights) + 0.4), layout="constrained")
    grid = figure.subplots(len(panels), squeeze=False, height_ratios=heights)
    for (axes,), (work, rates) in zip(grid, panels.items(), strict=True):
        colours = ["#2563eb" if system == "Foldbox" else "#9ca3af" for system in rates]
        bars = axes.barh(list(rates), list(rates.values()), color=colours)
        axes.bar_label(bars, [_figure(rate) for rate in rates.values()], padding=4)
        axes.set_title(f"{work}, a second", loc="left", fontsize=10, fontweight="bold")
        axes.set(xticks=[], xlim=(0, 1.15 * max(rates.values())))
        axes.invert_yaxis()
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=110)


def _medians(samples):
    return {name: statistics.median(values) for name, values in samples.items()}


def _figure(value):
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.3g}"
