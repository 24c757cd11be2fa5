"""Graph builders."""

from functools import partial
from importlib import import_module
from importlib.util import find_spec

import torch

import torchgeom_rep as tg
from benchmarks.data import share_equal, synthetic
from benchmarks.harness import Case, Contest

K = 16


def product_yardstick(points):
    """The N x N matrix product, timed on a slab of it."""
    slab = points[: max(2**24 // len(points), 256)]
    output = points.new_empty(len(slab), len(points))
    return "matrix product", lambda: torch.mm(slab, points.T, out=output), len(points) / len(slab)


def faiss_knn(points):
    index = import_module("faiss").IndexFlatL2(points.shape[1])
    index.add(points)
    return index.search(points, K + 1)[0][:, 1:].clip(0) ** 0.5


def topk_knn(points):
    norms, found = points.square().sum(1), []
    for block in points.split(max((2**28 if points.is_cuda else 2**23) // len(points), 64)):
        nearest = torch.addmm(norms, block, points.T, alpha=-2).topk(K + 1, largest=False).values
        found.append(nearest + block.square().sum(1, keepdim=True))
    return torch.cat(found)[:, 1:].clamp_min(0).sqrt()


def scipy_knn(points):
    tree = import_module("scipy.spatial").KDTree(points, balanced_tree=False)
    return tree.query(points, K + 1, workers=torch.get_num_threads())[0][:, 1:]


def sklearn_neighbors(points, **options):
    return import_module("sklearn.neighbors").NearestNeighbors(n_jobs=torch.get_num_threads(), **options).fit(points)


def knn(source, device):
    points, peers = source.make().to(device), {}
    if source.count <= 100_000 and (source.width > 4 or source.count <= 20_000):
        peers["matmul and topk"] = ("torch", partial(topk_knn, points))
        if points.is_cpu:
            peers["faiss"] = ("faiss", partial(faiss_knn, points.numpy()))
    if points.is_cpu and source.width <= 8:
        peers["SciPy"] = ("scipy", partial(scipy_knn, points.numpy()))
        peers["pykdtree"] = (
            "pykdtree",
            lambda: import_module("pykdtree.kdtree").KDTree(points.numpy()).query(points.numpy(), K + 1)[0][:, 1:],
        )
    elif points.is_cpu and source.count <= 100_000:
        peers["scikit-learn"] = (
            "sklearn",
            lambda: sklearn_neighbors(points.numpy(), algorithm="brute").kneighbors(n_neighbors=K)[0],
        )
    yardstick = None if peers else product_yardstick(points)
    return Contest(lambda: tg.knn(points, K).distances, peers, partial(share_equal, tolerance=1e-3), yardstick)


def radius_graph(source, device):
    points = source.make().to(device)
    radius = 1.0001 * float(tg.knn(points, K, queries=points[:200]).distances[:, -1].quantile(0.2))

    def faiss_edges():
        index = import_module("faiss").IndexFlatL2(source.width)
        index.add(points.numpy())
        return len(index.range_search(points.numpy(), radius**2)[2]) - len(points)

    def scipy_edges():
        return 2 * len(import_module("scipy.spatial").KDTree(points.numpy()).query_pairs(radius, output_type="ndarray"))

    peers = {"SciPy": ("scipy", scipy_edges)} if source.width <= 8 else {"faiss": ("faiss", faiss_edges)}
    peers["scikit-learn"] = (
        "sklearn",
        lambda: sklearn_neighbors(points.numpy(), radius=radius).radius_neighbors_graph(mode="distance").nnz,
    )
    return Contest(
        lambda: len(tg.radius_graph(points, radius).lengths),
        peers if points.is_cpu else {},
        partial(share_equal, tolerance=1e-3),
    )


def spanning_tree(source, device):
    points = source.make().to(device)

    def fast_hdbscan(points=points):
        return (
            import_module("fast_hdbscan.hdbscan")
            .fast_hdbscan(points.numpy(), min_samples=1, return_trees=True)[4][:, 2]
            .sum()
        )

    peers = {}
    if points.is_cpu and source.width <= 16 and find_spec("fast_hdbscan"):
        fast_hdbscan(points[:500])  # compiles
        peers["fast-hdbscan"] = ("fast_hdbscan", fast_hdbscan)
    return Contest(
        lambda: tg.spanning_tree(points).lengths.sum() / 2, peers, share_equal, ("knn", lambda: tg.knn(points, K), 1)
    )


def delaunay_graph(source, device):
    points = source.make().to(device)
    return Contest(lambda: tg.delaunay_graph(points).num_nodes, yardstick=brute_force_yardstick(points))


def brute_force_yardstick(points, num_rays=10_000):
    """F, the time of N * N * num_rays multiply-adds in a large matrix product."""
    square = torch.randn(3000, 3000, device=points.device)
    output = torch.empty_like(square)
    return "F", lambda: torch.mm(square, square, out=output), len(points) ** 2 * num_rays / 3000**3


def cases(device, files):
    sources = {
        knn: [
            *(synthetic("gaussian", 20_000, width) for width in (12, 64, 512)),
            *files,
            synthetic("gaussian", 100, 32),
            synthetic("clustered", 2000, 128),
            synthetic("clustered", 20_000, 96),
            synthetic("low-dimensional", 20_000, 256),
            synthetic("duplicates", 20_000, 48),
            synthetic("gaussian", 5000, 2048),
            synthetic("gaussian", 200_000, 32),
            synthetic("clustered", 100_000, 2),
            synthetic("gaussian", 100_000, 3),
            synthetic("gaussian", 1_000_000, 3),
        ],
        radius_graph: [
            synthetic("gaussian", 100, 32),
            synthetic("clustered", 20_000, 96),
            synthetic("gaussian", 200_000, 3),
        ],
        spanning_tree: [
            synthetic("gaussian", 20_000, 10),
            synthetic("clustered", 20_000, 96),
            synthetic("clustered", 200_000, 3),
        ],
        delaunay_graph: [synthetic("gaussian", 5000, 3), synthetic("clustered", 5000, 96)],
    }
    for prepare, each in sources.items():
        for source in each:
            yield Case(prepare.__name__, str(source), partial(prepare, source, device))
