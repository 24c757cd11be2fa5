"""Runs a function on two real gloo processes."""

import os
import socket
from datetime import timedelta

import torch
import torch.distributed as dist


def _run(rank, port, folder, function, arguments):
    os.chdir(folder)
    # What torchrun sets, so that a Trainer joins these processes and starts none.
    place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2, "GROUP_RANK": 0}
    place |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "TORCHELASTIC_RUN_ID": "test"}
    os.environ.update({name: str(value) for name, value in place.items()})
    torch.set_num_threads(1)
    dist.init_process_group("gloo", timeout=timedelta(seconds=90))
    torch.save(function(rank, *arguments), f"{rank}.pt")
    dist.barrier()
    dist.destroy_process_group()


def on_two_ranks(folder, function, *arguments):
    """Each rank's result. ``function`` must be importable, so it cannot live in a test module."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    torch.multiprocessing.spawn(_run, (port, folder, function, arguments), nprocs=2)
    return [torch.load(folder / f"{rank}.pt") for rank in range(2)]
