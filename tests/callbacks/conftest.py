import pytest


@pytest.fixture(params=["pytorch_lightning", "lightning.pytorch"])
def lightning(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return pytest.importorskip(request.param)
