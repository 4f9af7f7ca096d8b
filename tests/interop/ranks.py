"""One rank of a job on gloo: ranks.py JOB RANK COUNT STORE. It saves into the current folder."""

import sys
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint._extension import ZStandard
from torch.distributed.checkpoint.state_dict import get_state_dict
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module


def save_by_rank(state, folder):
    Path(folder).mkdir(exist_ok=True)
    torch.save(
        state, f"{folder}/model_world_size_{dist.get_world_size()}_rank_{dist.get_rank()}.pt"
    )


def variants():
    """Uneven and empty shards on a 2 x 2 mesh, in every form that torch saves."""
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
    model = torch.nn.Sequential(torch.nn.Linear(5, 10), torch.nn.Linear(10, 3))
    whole = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    parallelize_module(model, mesh["tp"], {"0": ColwiseParallel(), "1": RowwiseParallel()})
    fully_shard(model, mesh=mesh["dp"])
    state = model.state_dict()
    for name, tensor, placements in [
        ("grid", torch.randn(1201, 701), [Shard(0), Shard(1)]),
        ("twice", torch.randn(5, 3).bfloat16(), [Shard(0), Shard(0)]),
        ("last", torch.randint(99, (2, 3, 7)), [Replicate(), Shard(2)]),
        ("tiny", torch.randn(1), [Shard(0), Shard(0)]),
    ]:
        whole[name] = tensor
        state[name] = distribute_tensor(tensor, mesh, placements)
    whole["turned"] = state["turned"] = torch.randn(3, 4).T
    whole["count"] = state["count"] = torch.tensor(7)
    if dist.get_rank() == 0:
        torch.save(whole, "whole.pt")
    save_by_rank(state, "dtensor")
    dcp.save(state | {"epoch": 3}, checkpoint_id="dcp")
    for folder in ["dcp-alone", "dcp-twice"]:
        dcp.save(state | {"epoch": dist.get_rank()}, checkpoint_id=folder, use_collectives=False)
    dist.barrier()
    dcp.save(state | {"epoch": 5}, checkpoint_id="dcp-twice")
    dcp.save(state, storage_writer=dcp.FileSystemWriter("dcp-zstd", _extensions=[ZStandard()]))
    dcp.save(state, storage_writer=dcp.FileSystemWriter("dcp-many", single_file_per_rank=False))
    state["turned"] = state["turned"].contiguous()
    dcp.save(state, storage_writer=dcp.HuggingFaceStorageWriter("dcp-hf", save_distributed=True))


def gpt2():
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained("openai-community/gpt2")
    if dist.get_rank() == 0:
        model.config.save_pretrained("run")
    fully_shard(model, mesh=init_device_mesh("cpu", (dist.get_world_size(),)))
    weights, moments = get_state_dict(model, torch.optim.AdamW(model.parameters()))
    dcp.save({"model": weights, "optimizer": moments}, checkpoint_id="run")


if __name__ == "__main__":
    job, rank, count, store = sys.argv[1:]
    dist.init_process_group("gloo", f"file://{store}", rank=int(rank), world_size=int(count))
    torch.manual_seed(0)
    {"variants": variants, "gpt2": gpt2}[job]()
    dist.barrier()
    dist.destroy_process_group()
