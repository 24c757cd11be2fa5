"""Sends the plots of an analysis to Lightning's loggers."""

from collections.abc import Iterable
from typing import Any

from torch import Tensor

from torchgeom_rep.metrics.analysis import Analysis
from torchgeom_rep.plots.analysis import plot_components, plot_graph


def log_figures(
    loggers: Iterable[Any], key: str, step: int, analysis: Analysis, reference: Tensor, evaluation: Tensor
) -> None:
    figures = {
        f"{key}/components": plot_components(analysis),
        f"{key}/graph": plot_graph(analysis, reference, evaluation),
    }
    for logger in loggers:
        experiment = logger.experiment
        for name, figure in figures.items():
            if hasattr(experiment, "add_figure"):  # TensorBoard
                experiment.add_figure(name, figure, step, close=False)
            elif hasattr(logger, "log_image"):  # Weights & Biases
                logger.log_image(name, [figure], step)
            elif hasattr(logger, "run_id") and hasattr(experiment, "log_figure"):  # MLflow
                experiment.log_figure(logger.run_id, figure, f"{name}/step_{step}.png")
            elif hasattr(experiment, "log_figure"):  # Comet
                experiment.log_figure(figure_name=name, figure=figure, step=step)
