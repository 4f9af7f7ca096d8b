"""What torch saves of packed, wrapped and distributed tensors is read as torch means it."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("dtype", [torch.quint4x2, torch.quint2x4])
@pytest.mark.parametrize("shape", [(2, 3), (3, 5), (7,), (2, 3, 4), ()])
def test_sub_byte_tensors_are_packed_across_rows(sh, dtype, shape):
    values = (torch.arange(int(np.prod(shape))) + 1.0).reshape(shape) % 4
    tensor = torch.quantize_per_tensor(values, 1.0, 0, dtype)
    torch.save({"w": tensor}, "q.pt")
    sh("tensorctl convert q.pt --dequantize -o w.npy")
    assert np.load("w.npy").tolist() == values.tolist()


class OnAccelerator:
    def __reduce_ex__(self, protocol):
        arguments = (np.array([1.5, -3], np.float32), torch.bfloat16, "cpu", False)
        return torch._utils._rebuild_device_tensor_from_numpy, arguments


def test_a_tensor_from_an_accelerator_has_the_dtype_that_torch_gives_it(sh):
    torch.save({"w": OnAccelerator()}, "x.pt")
    sh("tensorctl convert x.pt -o x.safetensors")
    expected = torch.load("x.pt", weights_only=False)["w"]
    actual = safetensors.torch.load_file("x.safetensors")["w"]
    assert actual.dtype == expected.dtype == torch.bfloat16
    assert torch.equal(actual, expected)


def test_a_bare_tensor_stays_bare_with_nested(sh):
    torch.save(torch.arange(3.0), "x.pt")
    sh("tensorctl convert x.pt --dtype f16 --nested -f -o x.pt")
    assert torch.equal(torch.load("x.pt", weights_only=True), torch.arange(3.0).half())


RANK = """
import sys, torch, torch.distributed as dist
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, init_device_mesh
from torch.distributed.tensor import distribute_tensor as spread
rank = int(sys.argv[1])
dist.init_process_group("gloo", init_method=f"file://{sys.argv[2]}", rank=rank, world_size=2)
mesh, whole = init_device_mesh("cpu", (2,)), torch.arange(15.0).reshape(5, 3)
state = {"cut": spread(whole, mesh, [Shard(0)]), "same": spread(whole, mesh, [Replicate()])}
state["term"] = DTensor.from_local(whole, mesh, [Partial()])
torch.save(state, f"rank{rank}.pt")
dist.barrier()
dist.destroy_process_group()
"""


def test_a_rank_does_not_pass_for_the_whole(sh, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    store = str(Path("store").resolve())
    ranks = [subprocess.Popen([sys.executable, "-c", RANK, str(i), store]) for i in range(2)]
    assert [rank.wait(timeout=300) for rank in ranks] == [0, 0]

    listed = {line["name"]: line for line in sh.json("tensorctl inspect rank1.pt --json")}
    assert listed.keys() == {"cut", "same", "term"}
    assert listed["cut"]["shape"] == [2, 3]
    assert listed["cut"]["shard"] == {"global_shape": [5, 3], "placements": ["Shard(0)"]}
    for inputs in ["rank1.pt", "rank1.pt -t term", "rank0.pt rank1.pt"]:
        message = sh.refusal(f"tensorctl convert {inputs} -o out.safetensors")
        assert "DTensor" in message
        assert "[5,3]" in message
    sh("tensorctl convert rank1.pt -t same -o same.npy")
    assert np.load("same.npy").ravel().tolist() == list(range(15))
    assert "Partial" in sh.refusal("tensorctl convert . --consolidate -o out/")
