import pytest
import torch

import torchgeom_rep as tg

pytestmark = pytest.mark.skipif(not tg.build_info()["cuda_usable"], reason="needs a GPU")


def test_a_side_stream_is_respected():
    points, stream = torch.randn(5000, 32), torch.cuda.Stream()
    pinned = points.pin_memory()
    with torch.cuda.stream(stream):
        found = tg.knn(pinned.cuda(non_blocking=True), 8).indices.cpu()
    assert torch.equal(found, tg.knn(points, 8).indices)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_a_second_gpu():
    points = torch.randn(2000, 8)
    found = tg.knn(points.to("cuda:1"), 8).indices
    assert (found.device.index, torch.cuda.current_device()) == (1, 0)
    assert torch.equal(found.cpu(), tg.knn(points, 8).indices)


def test_sets_on_different_devices_are_refused():
    with pytest.raises(ValueError, match="must be on one device"):
        tg.dca(torch.randn(9, 2), torch.randn(9, 2, device="cuda"))
