"""Bar charts for the experiments."""

import io
from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

__all__ = ["Series", "grouped_bars"]

# By legend entry, a value for each group. None leaves a gap.
Series = Mapping[str, Sequence[float | None]]

# Okabe and Ito's, which colour-blind readers can tell apart, after a grey for published figures.
_COLOURS = ("#999999", "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00")


def grouped_bars(
    groups: Sequence[str], panels: Mapping[str, Series], form: str = "{:.0f}"
) -> bytes:
    """A PNG with one chart for each title in `panels`, one above the other."""
    figure = Figure(
        figsize=(max(6, 1.2 * len(groups)), 2.7 * len(panels) + 0.4), layout="constrained"
    )
    charts = figure.subplots(len(panels), squeeze=False)[:, 0]
    for axes, (title, series) in zip(charts, panels.items(), strict=True):
        width = 0.8 / len(series)
        for index, (label, values) in enumerate(series.items()):
            shift = (index - (len(series) - 1) / 2) * width
            known = {at + shift: value for at, value in enumerate(values) if value is not None}
            bars = axes.bar(known.keys(), known.values(), width, color=_COLOURS[index], label=label)
            axes.bar_label(bars, fmt=form, fontsize=8)
        axes.set_title(title, loc="left")
        axes.set_xticks(range(len(groups)), groups)
        axes.margins(y=0.12)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(
        *charts[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
    )
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=110, metadata={"Software": None})
    return image.getvalue()
