"""The figures of the report."""

import io
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fewsound.evaluation.results import CLEAN, Condition, Run
from fewsound.report.blocks import Picture
from fewsound.report.papers import Published, cited, freeze_sweeps, look_up
from fewsound.report.tables import Summaries

MOST_POINTS = 100


def panels(figure: Figure, titles: Iterable[str], x: str, y: str, columns: int = 3) -> Iterator[Axes]:
    """Fill a figure with one titled panel after another."""
    titles = list(titles)
    columns = min(columns, len(titles))
    rows = -(-len(titles) // columns)
    figure.set_size_inches(4.2 * columns, 3.2 * rows)
    for number, title in enumerate(titles, 1):
        axes = figure.add_subplot(rows, columns, number, xlabel=x, ylabel=y, sharey=next(iter(figure.axes), None))
        axes.set_title(title, fontsize=10)
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
        axes.grid(alpha=0.3)
        yield axes
        axes.legend(fontsize=8)


def picture(name: str, title: str, figure: Figure, note: str = "") -> Picture:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=100)
    return Picture(name, title, png.getvalue(), note)


def frozen_layers(summaries: Summaries, published: Published) -> Picture | None:
    """Figure 3 of Lim et al., on clean clips, with a panel for each source."""
    sweeps = {c: sweep for c, sweep in freeze_sweeps(summaries).items() if len(sweep) > 1 and c.snr == CLEAN}
    sources = list(dict.fromkeys(condition.pretrain for condition in sweeps))
    if not sources:
        return None
    figure = Figure(layout="constrained")
    for axes in panels(figure, sources, "frozen hidden layers", "CER %"):
        for condition in (condition for condition in sweeps if condition.pretrain == axes.get_title()):
            errors = [summary.cer.value if summary.cer else np.nan for summary in sweeps[condition]]
            (line,) = axes.plot(
                [summary.condition.frozen for summary in sweeps[condition]], errors, "o-", label=condition.size
            )
            if condition.pretrain != "self" and (
                best := look_up(published, "table3", condition.layers, condition.pretrain, condition.units)
            ):
                axes.axhline(best, color=line.get_color(), linestyle=":", label=f"{condition.size}, published best")
    title = "CER by frozen layers" + cited(published, "table3", "Figure 3 of Lim et al.")
    return picture("frozen_layers", title, figure)


def training_curves(curves: Mapping[Run, Sequence[float]], published: Published) -> Picture | None:
    """Figure 3 of Inoue and Goto: training accuracy, averaged over runs, for the least frozen conditions."""
    curves = {run: curve for run, curve in curves.items() if curve}  # a model fitted in closed form has none
    if not curves:
        return None
    least = min(run.condition.frozen for run in curves)
    methods: dict[Condition, dict[str, list[Sequence[float]]]] = defaultdict(lambda: defaultdict(list))
    for run, curve in curves.items():
        if run.condition.frozen == least:
            methods[replace(run.condition, pretrain="")][run.condition.pretrain].append(curve)
    figure = Figure(layout="constrained")
    titles = [f"{condition.network}, freeze {condition.freeze}, shots {condition.shots}" for condition in methods]
    for axes, sources in zip(panels(figure, titles, "epoch", "training accuracy %"), methods.values(), strict=True):
        for source, runs in sources.items():
            mean = np.nanmean(list(zip_longest(*runs, fillvalue=np.nan)), axis=1)
            bins = np.array_split(np.arange(len(mean)), min(len(mean), MOST_POINTS))
            axes.plot([epochs.mean() + 1 for epochs in bins], [mean[epochs].mean() for epochs in bins], label=source)
    has_envnet = any("envnet" in condition.model for condition in methods)
    reference = cited(published, "table1", "Figure 3 of Inoue and Goto") if has_envnet else ""
    return picture("training_curves", f"Training curves{reference}", figure)
