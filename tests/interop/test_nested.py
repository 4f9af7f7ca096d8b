"""--nested gives the checkpoint that torch gave, with other tensors in it."""

import argparse
import collections
import pathlib
import pickle

import numpy as np
import pytest
import pytorch_lightning as lightning
import torch

pytestmark = pytest.mark.filterwarnings("ignore")


def start_training():
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.Conv2d(2, 3, 2), torch.nn.BatchNorm2d(3), torch.nn.Dropout()
    )
    model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [4])
    return {"model": model, "optimizer": optimizer, "scheduler": scheduler}


def train(parts):
    losses = []
    for _ in range(3):
        parts["optimizer"].zero_grad()
        loss = (parts["model"](torch.randn(4, 2, 3, 3)) - 1).square().mean()
        loss.backward()
        parts["optimizer"].step()
        parts["scheduler"].step()
        losses.append(loss.item())
    return losses


def resume(path):
    parts, saved = start_training(), torch.load(path, weights_only=True)
    for name, part in parts.items():
        part.load_state_dict(saved[name])
    torch.set_rng_state(saved["rng"])
    return train(parts)


@pytest.mark.parametrize("change", ["", "--dtype f64", "--exclude 'ema.*'"])
def test_training_resumes_with_the_same_losses(sh, change):
    parts = start_training()
    train(parts)
    state = {name: part.state_dict() for name, part in parts.items()}
    torch.save(state | {"rng": torch.get_rng_state(), "ema": {"w": torch.ones(9)}}, "a.pt")
    sh(f"cp a.pt b.pt; tensorctl convert b.pt --nested {change} -f -o b.pt")
    assert resume("b.pt") == resume("a.pt") == train_on(parts, torch.load("a.pt")["rng"])
    copy = torch.load("b.pt", mmap=True)
    assert list(copy["optimizer"]["state"]) == [0, 1, 2, 3]
    assert copy["optimizer"]["state"][0]["step"].dtype == torch.float32
    assert copy["model"]["0.weight"].dtype == (torch.float64 if "f64" in change else torch.float32)
    assert copy["model"]["0.weight"].stride() == state["model"]["0.weight"].stride()
    assert copy["model"]._metadata == state["model"]._metadata
    assert ("w" in copy["ema"]) == ("ema" not in change)


def train_on(parts, rng):
    torch.set_rng_state(rng)
    return train(parts)


class Lit(lightning.LightningModule):
    def __init__(self, width, tags):
        super().__init__()
        self.save_hyperparameters()
        self.layer = torch.nn.Linear(width, 1)

    def training_step(self, batch, index):
        return self.layer(batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


def test_lightning_loads_a_cast_and_pruned_checkpoint(sh):
    model = Lit(3, ("a", 1))
    trainer = lightning.Trainer(
        max_steps=2, logger=False, enable_progress_bar=False, accelerator="cpu"
    )
    trainer.fit(model, torch.utils.data.DataLoader(torch.randn(8, 3), batch_size=2))
    trainer.save_checkpoint("a.ckpt")
    sh("tensorctl convert a.ckpt --nested --dtype bf16 --exclude 'optimizer_states.*' -o b.ckpt")
    loaded = Lit.load_from_checkpoint("b.ckpt")
    assert dict(loaded.hparams) == {"width": 3, "tags": ("a", 1)}
    assert torch.equal(loaded.layer.weight, model.layer.weight.bfloat16().float())


Point = collections.namedtuple("Point", "x y")


class Keywords:
    def __new__(cls, *, size):
        made = super().__new__(cls)
        made.size = size
        return made

    def __getnewargs_ex__(self):
        return (), {"size": self.size}

    def __eq__(self, other):
        return self.size == other.size


PLAIN = {
    "args": argparse.Namespace(lr=1e-3, out=pathlib.PurePosixPath("/a/b"), name="é"),
    "keys": {0: None, (1, 2): True, 2.5: b"", "": b"\xff\x00"},
    "numbers": [-(2**31) - 1, 2**63, -(2**200), -0.0, float("inf"), 1 + 2j, np.float32(1.5)],
    "containers": [{1, 2}, frozenset({3}), (), Point(1, 2), range(3), bytearray(b"a")],
    "kinds": [
        collections.Counter(a=1),
        collections.defaultdict(list, a=[1]),
        collections.deque([1]),
    ],
    "torch": [torch.Size([2]), torch.device("cuda:1"), torch.bfloat16, Keywords(size=2)],
    "many": [str(i) for i in range(300)] * 2,
}


@pytest.mark.parametrize(
    ("protocol", "zipped"), [(2, True), (3, True), (4, True), (5, True), (2, False)]
)
def test_other_values_are_carried_over(sh, protocol, zipped):
    weight, loop = torch.nn.Parameter(torch.tensor([1.0, 2.0])), ([],)
    loop[0].append(loop)
    carried = {
        "array": np.arange(3.0),
        "sparse": torch.eye(2).to_sparse(),
        "quantized": torch.quantize_per_tensor(torch.ones(2), 0.5, 0, torch.qint8),
        "meta": torch.empty(2, dtype=torch.int64, device="meta"),
    }
    tree = {"plain": PLAIN, "tensors": [weight, weight, weight.detach()], "loop": loop} | carried
    torch.save(tree, "a.pt", pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
    sh("tensorctl convert a.pt --nested --dtype f16 -o b.pt")
    copy = torch.load("b.pt", weights_only=False)
    assert copy["plain"] == PLAIN
    assert repr(copy["plain"] | {"torch": 0}) == repr(PLAIN | {"torch": 0})
    assert copy["loop"][0][0] is copy["loop"]
    first, same, view = copy["tensors"]
    assert first is same
    assert isinstance(first, torch.nn.Parameter)
    assert (first.dtype, first.requires_grad, first.tolist()) == (torch.float16, True, [1, 2])
    assert view.data_ptr() == first.data_ptr()
    assert {name: repr(copy[name]) for name in carried} == {
        name: repr(tree[name]) for name in carried
    }


class Trap:
    def __reduce__(self):
        return pathlib.Path.touch, (pathlib.Path("sprung"),)


def test_a_call_is_copied_and_not_made(sh):
    torch.save({"trap": Trap(), "w": torch.ones(2)}, "a.pt")
    sh("tensorctl convert a.pt --nested --dtype f16 -o b.pt")
    assert not pathlib.Path("sprung").exists()
    with pytest.raises(pickle.UnpicklingError):
        torch.load("b.pt", weights_only=True)


def test_a_whole_module_is_cast(sh):
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.ReLU())
    torch.save(model, "a.pt")
    sh("tensorctl convert a.pt --nested --dtype f64 -o b.pt")
    x = torch.ones(2, dtype=torch.float64)
    assert torch.equal(torch.load("b.pt", weights_only=False)(x), model.double()(x))
