import contextlib
import io
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch

import torchgeom_rep as tg
from torchgeom_rep import progress
from torchgeom_rep.native import library

BUILDERS = {
    "knn_graph": partial(tg.knn_graph, k=3),
    "radius_graph": partial(tg.radius_graph, radius=40_000),
    "spanning_tree": tg.spanning_tree,
    "delaunay_graph": partial(tg.delaunay_graph, num_rays=50),
}
MEASURES = {
    "dca": partial(tg.dca, num_rays=50),
    "geomca": tg.geomca,
    "overlap": tg.overlap,
    "prdc": tg.prdc,
    "geometry_score": partial(tg.geometry_score, num_landmarks=4, num_draws=3),
}
every_builder = pytest.mark.parametrize("build", BUILDERS.values(), ids=BUILDERS)
every_measure = pytest.mark.parametrize("measure", MEASURES.values(), ids=MEASURES)


def read_only(points):
    array = points.numpy()
    array.flags.writeable = False
    return array


FORMS = {
    "numpy": lambda x: x.numpy(),
    "read_only": read_only,
    "reversed_strides": lambda x: x.flip(0).numpy()[::-1],
    "big_endian": lambda x: x.numpy().astype(">f4"),
    "uint16": lambda x: x.numpy().astype(np.uint16),
    "list": lambda x: x.tolist(),
    "float32": lambda x: x.float(),
    "float16": lambda x: x.half(),
    "bfloat16": lambda x: x.bfloat16(),
    "int64": lambda x: x.long(),
    "transposed": lambda x: x.T.contiguous().T,
    "requires_grad": lambda x: x.clone().requires_grad_(),
}


@pytest.fixture
def points():
    """Exact in every form, with squares that overflow half precision."""
    return torch.randint(200, (60, 9)).double() * 256


@every_builder
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.filterwarnings("error")
def test_every_form_gives_the_float64_graph(points, build, form):
    found, expected = build(form(points)), build(points)
    assert torch.equal(found.edge_index, expected.edge_index)
    torch.testing.assert_close(found.lengths.double(), expected.lengths, rtol=1e-6, atol=0)


@every_builder
def test_autocast_and_reduced_matmul_precision_change_nothing(device, build):
    points = torch.randn(1100, 20, device=device) * 9000
    expected = build(points)
    with contextlib.ExitStack() as stack, torch.autocast(device.type):
        stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("medium")
        assert torch.equal(build(points).edge_index, expected.edge_index)


@every_builder
def test_builders_point_to_batch(build):
    with pytest.raises(ValueError, match=r"points must have shape \[N, D\], got \(2, 5, 3\).*batch="):
        build(torch.rand(2, 5, 3))


@every_measure
def test_measures_flatten_feature_maps(measure):
    maps = torch.randn(2, 40, 3, 2, 2)
    assert measure(*maps).scores() == measure(*maps.flatten(2)).scores()


@every_builder
@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf])
def test_builders_refuse_what_is_not_finite(points, build, value):
    points[7, 2] = value
    with pytest.raises(ValueError, match=r"points has NaN, infinite.*first in row 7"):
        build(points)


@every_measure
@pytest.mark.parametrize(
    ("evaluation", "message"),
    [
        (torch.full((9, 9), torch.nan), "evaluation has NaN"),
        (torch.zeros(9, 8), "same width, got 9 and 8"),
        (torch.zeros(0, 9), r"evaluation must have at least \d rows, got shape \(0, 9\)"),
        (torch.zeros(5), r"evaluation must have shape \[N, D\]"),
        (torch.zeros(5, 9, dtype=torch.complex64), "dense real tensor"),
        ([["a"]], "real numbers"),
        ([[1.0], [1.0, 2.0]], "a tensor or an array"),
    ],
)
def test_measures_refuse(points, measure, evaluation, message):
    with pytest.raises((ValueError, TypeError), match=message):
        measure(points, evaluation)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: tg.knn(x, 60), "k=60 needs at least 61 points, got 60"),
        (lambda x: tg.knn(x, 0), "k must be at least 1, got 0"),
        (lambda x: tg.knn(x, 2.5), "k must be an integer, got 2.5"),
        (lambda x: tg.knn(x, 2, metric="l3"), "metric, if not a function, must be one of 'euclidean', 'cosine'"),
        (lambda x: tg.knn(x, 2, batch=[0, 1]), r"batch must have one entry per row, shape \(60,\)"),
        (lambda x: tg.knn(x, 2, batch=x[:, 0]), "batch must hold integers"),
        (lambda x: tg.knn(x, 2, queries=x, batch=[0] * 60), "query_batch must be given"),
        (lambda x: tg.knn(torch.zeros(10**6, 1), 10**6 - 1), "would need about"),
        (lambda x: tg.knn(torch.zeros(2, 2**20 + 1), 1), "1 to 1,048,576 values"),
        (lambda x: tg.radius_graph(x, float("nan")), "radius must be at least 0, got nan"),
        (lambda x: tg.delaunay_graph(x, sphere_coverage=0), "sphere_coverage must be above 0 and at most 1"),
        (lambda x: tg.dca(x, x, min_cluster_size=1), "min_cluster_size must be at least 2"),
        (lambda x: tg.dca(x, x, num_rays=-1), "num_rays must be at least 0"),
        (lambda x: tg.geomca(x, x, percentile=101), "percentile must be at least 0 and at most 100"),
        (lambda x: tg.geomca(x[:1], x), "at least 2 rows to estimate epsilon"),
    ],
)
def test_bad_arguments_are_named(points, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(points)


@every_measure
def test_measures_leave_the_global_generator_alone(measure):
    sets = torch.randn(2, 600, 12)
    state = torch.get_rng_state()
    assert measure(*sets).scores() == measure(*sets).scores()
    assert torch.equal(torch.get_rng_state(), state)


def test_a_device_without_kernels_warns_once_and_uses_the_cpu():
    library.kernel_device.cache_clear()
    with pytest.warns(UserWarning, match="no kernels for mps:0, and uses the CPU") as caught:
        assert [library.kernel_device(torch.device("mps", 0)).type for _ in range(2)] == ["cpu", "cpu"]
    assert len(caught) == 1


@pytest.mark.parametrize("terminal", [True, False])
def test_long_runs_show_progress_only_on_a_terminal(monkeypatch, terminal):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    tg.dca(*torch.randn(2, 50, 3), num_rays=10)
    assert ("Casting rays" in stream.getvalue()) == terminal


def test_importing_loads_nothing_heavy():
    heavy = "{'pytorch_lightning', 'lightning', 'torchmetrics', 'matplotlib', 'pykeops', 'scipy', 'torch._dynamo'}"
    program = f"import sys, torchgeom_rep; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
