"""Pictures of the Geometry Score and of interpolative quality."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from torchgeom_rep.metrics.geometry_score import GeometryScore
from torchgeom_rep.metrics.interpolation import TrajectoryScores
from torchgeom_rep.plots.style import BLUE, ORANGE, new_figure


def plot_living_times(result: GeometryScore) -> Figure:
    """Both sets' mean relative living times, from `geometry_score`.

    >>> import torch, torchgeom_rep as tg
    >>> figure = tg.plot_living_times(tg.geometry_score(*torch.rand(2, 300, 3), num_draws=5))
    """
    times = result.living_times.cpu().numpy()
    holes = np.arange(np.flatnonzero(times.max(0) > 1e-3).max(initial=3) + 1)
    figure, (axes,) = new_figure(height=3.5)
    axes.bar(holes - 0.2, times[0, holes], 0.4, color=BLUE, label="reference")
    axes.bar(holes + 0.2, times[1, holes], 0.4, color=ORANGE, label="evaluation")
    axes.set(xlabel="holes", ylabel="mean relative living time", title=f"Geometry Score {result.score:.3g}")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False)
    return figure


def plot_interpolation(scores: Mapping[str, TrajectoryScores]) -> Figure:
    """The spread of each score in each space, from `compare_interpolation`.

    >>> import torch, torchgeom_rep as tg
    >>> figure = tg.plot_interpolation(tg.compare_interpolation(*torch.rand(2, 9, 12, 3)))
    """
    figure, panels = new_figure(3, width=10, height=3.2)
    for axes, name, columns in zip(panels, TrajectoryScores._fields, zip(*scores.values(), strict=True), strict=True):
        axes.boxplot(
            [column.detach().cpu().numpy() for column in columns], showfliers=False, medianprops={"color": BLUE}
        )
        axes.set_xticks(range(1, len(scores) + 1), list(scores))
        axes.set(title=name.replace("_", " "))
    return figure
