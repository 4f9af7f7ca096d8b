"""Joining 1 GiB from four ranks, beside cp and torch's dcp_to_torch_save."""

import os
import warnings
from pathlib import Path

import safetensors.torch
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from harness import (
    compare,
    in_this_process,
    print_head,
    print_machine,
    print_ratio,
    remove,
    require,
)
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save
from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh

RANKS = 4
RUNS = 9


def weights():
    torch.manual_seed(0)
    return {f"layers.{i}.weight": torch.randn(2047, 2049) for i in range(64)}


def save_rank(rank):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", f"file://{Path.cwd()}/store", rank=rank, world_size=RANKS)
    mesh, whole = init_device_mesh("cpu", (RANKS,)), weights()
    for axis, folder in enumerate(["rows", "columns"]):
        state = {
            name: distribute_tensor(tensor, mesh, [Shard(axis)], src_data_rank=None)
            for name, tensor in whole.items()
        }
        dcp.save(state, checkpoint_id=folder)
        if axis == 0:
            torch.save(state, f"ranks/model_world_size_{RANKS}_rank_{rank}.pt")
    dist.destroy_process_group()


def main():
    warnings.simplefilter("ignore")
    os.mkdir("ranks")
    torch.multiprocessing.spawn(save_rank, nprocs=RANKS)
    os.sync()
    print_machine()
    print_head("under `ulimit -d 262144`", "ms", "baseline", "its ms", "ratio", "goal")
    whole = weights()
    with_torch = in_this_process(lambda: dcp_to_torch_save("rows", "copy"))
    for label, folder, baseline, goal in [
        ("DCP, cut by rows", "rows", None, 1.3),
        ("DCP, cut by columns", "columns", None, 1.3),
        ("DTensor files", "ranks", None, 1.3),
        ("DCP, cut by rows", "rows", with_torch, None),
    ]:
        command = f"ulimit -d 262144; tensorctl -q convert {folder} --consolidate -o out/"
        theirs = baseline or f"cp -r --reflink=never {folder} copy"
        times = compare(command, "out", theirs, "copy", RUNS)
        joined = safetensors.torch.load_file("out/model.safetensors")
        require(all(torch.equal(joined[name], whole[name]) for name in whole), command)
        print_ratio(label, "`dcp_to_torch_save`" if baseline else "`cp`", times, goal)
        remove("out")


if __name__ == "__main__":
    main()
