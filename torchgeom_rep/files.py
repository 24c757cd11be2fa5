"""Reads saved embeddings without running any code from the file."""

import pickle
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from torchgeom_rep.inputs import as_points


def _read_torch(path: Path) -> Any:
    # People often save NumPy arrays with torch.save. Rebuilding a numeric one runs no code of the file's.
    numeric = [type(np.dtype(code)) for code in "?bBhHiIlLefdU"]
    rebuilders = [np.zeros(0).__reduce__()[0], np.float64(0).__reduce__()[0]]
    with torch.serialization.safe_globals([*rebuilders, np.ndarray, np.dtype, *numeric]):  # type: ignore[list-item]
        return torch.load(path, map_location="cpu", weights_only=True)


_READERS = {
    ".npy": np.load,
    ".npz": np.load,
    ".pt": _read_torch,
    ".pth": _read_torch,
    ".safetensors": safetensors.torch.load_file,
}


def _entries(content: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Every array in nested dicts and lists, by path. A list of vectors is one array."""
    if isinstance(content, Tensor | np.ndarray):
        yield name, content
    elif isinstance(content, list | tuple) and content and all(getattr(row, "ndim", 0) == 1 for row in content):
        if len({len(row) for row in content}) == 1:
            yield name, torch.stack([torch.as_tensor(row) for row in content])
    elif isinstance(content, Mapping | list | tuple):
        for key in content if isinstance(content, Mapping) else range(len(content)):
            try:
                value = content[key]
            except ValueError:  # an archive's pickled member, such as a list of file names
                continue
            yield from _entries(value, f"{name}/{key}" if name else str(key))


def read_embeddings(source: str) -> Tensor:
    """The ``[N, D]`` embeddings in ``FILE``, or in its entry ``FILE:NAME`` if it holds several arrays."""
    file, name = (
        (source, None) if Path(source).suffix.lower() in _READERS or ":" not in source else source.rsplit(":", 1)
    )
    path = Path(file)
    if path.suffix.lower() not in _READERS:
        raise ValueError(f"{file} must end in one of {', '.join(_READERS)}")
    try:
        entries = dict(_entries(_READERS[path.suffix.lower()](path)))  # type: ignore[operator]
    except OSError as error:
        raise ValueError(f"{file} cannot be read: {error.strerror or error}") from error
    except Exception as error:  # each format has its own errors
        pickled = isinstance(error, pickle.UnpicklingError) or "pickle" in str(error)
        cause = "it is damaged, or holds Python objects, which are never unpickled" if pickled else str(error)
        raise ValueError(f"{file} is not a readable {path.suffix} file: {cause}") from error

    listing = ", ".join(f"{key or 'an array'} {tuple(value.shape)}" for key, value in entries.items()) or "no array"
    if name is None:
        matrices = [key for key, value in entries.items() if value.ndim >= 2]
        if len(matrices) != 1:
            remedy = f"choose one as {file}:NAME" if matrices else "embeddings have shape [N, D]"
            raise ValueError(f"{file} holds {listing}; {remedy}")
        name = matrices[0]
    if name not in entries:
        raise ValueError(f"{file} has no entry {name!r}; it holds {listing}")
    return as_points(entries[name], source, flatten=True).detach()
