"""Checkpoints, both ways with real torch."""

import argparse
import pickle
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

DTYPES = [
    *["bool", "uint8", "int8", "int16", "uint16", "int32", "uint32", "int64", "uint64"],
    *["float16", "bfloat16", "float32", "float64", "complex32", "complex64", "complex128"],
    *["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"],
    *["float4_e2m1fn_x2", "bits8", "bits16", "bits1x8", "bits2x4", "bits4x2"],
]

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")


def raw(tensor):
    plain = tensor.detach().resolve_conj().resolve_neg()
    words = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64, 16: torch.complex128}
    return plain.view(words[plain.itemsize]).numpy().tobytes()


def assert_converts_to(sh, path, expected, piped=False):
    sh(
        f"cat {path} | tensorctl convert -f -o out.pt"
        if piped
        else f"tensorctl convert {path} -f -o out.pt"
    )
    loaded = torch.load("out.pt", weights_only=True, mmap=True)
    assert list(loaded) == list(expected)
    for name, tensor in expected.items():
        assert (loaded[name].dtype, loaded[name].shape) == (tensor.dtype, tensor.shape), name
        assert raw(loaded[name]) == raw(tensor), name


def listed(sh, path):
    return {entry["name"]: entry for entry in sh.json(f"tensorctl inspect --json {path}")}


def metadata(sh, path):
    return sh.json(f"tensorctl inspect --metadata --json {path}")[0]["metadata"]


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("protocol", [1, 2, 3, 4, 5])
def test_every_dtype_in_every_container(sh, protocol, zipped):
    rng = np.random.default_rng(1)
    tensors = {}
    for name in DTYPES:
        data = rng.integers(0, 2 if name == "bool" else 256, (3, 32), np.uint8)
        tensors[name] = torch.from_numpy(data).view(getattr(torch, name))
        tensors[name + ".strided"] = tensors[name].T[1:]
    tensors |= {"scalar": torch.tensor(2.5), "empty": torch.zeros(0, 3)}
    torch.save(tensors, "a.pt", pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
    assert_converts_to(sh, "a.pt", tensors, piped=protocol == 4)


def test_views_and_tied_weights(sh):
    base = torch.arange(24.0)
    z = torch.complex(base + 1, -base - 2)  # no zeros: torch does not always flip their sign
    tensors = {
        "base": base,
        "tied": base,
        "overlapping": base.as_strided((2, 2), (1, 2), 1),
        "permuted": base.view(2, 3, 4).permute(2, 0, 1),
        "channels_last": base.view(1, 2, 3, 4).contiguous(memory_format=torch.channels_last),
        "expanded": base[:3].expand(4, 3),
        "stepped": base[5::7],
        "conj": z.conj(),
        "neg": z.clone().conj().imag,
        "neg_conj": torch._neg_view(z.conj()),
        "neg_int": torch._neg_view(torch.arange(4)),
        "parameter": torch.nn.Parameter(base[2:4]),
    }
    torch.save(tensors, "a.pt")
    assert_converts_to(sh, "a.pt", tensors)
    entries = listed(sh, "a.pt")
    assert [name for name, entry in entries.items() if "alias_of" in entry] == ["tied"]
    layouts = [entries[name]["layout"] for name in ("permuted", "channels_last", "expanded")]
    assert layouts == ["bca", "acdb", "ab"]


def test_a_view_far_larger_than_its_storage_needs_expand(sh):
    torch.save({"v": torch.ones(1).expand(2**15, 2**14)}, "a.pt")
    assert "--expand" in sh.refusal("tensorctl nonzero --count a.pt")
    assert sh("tensorctl nonzero --count --expand a.pt") == b"%d\n" % 2**29


def small_model():
    torch.manual_seed(1)
    return torch.nn.Sequential(
        torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4), torch.nn.Linear(4, 2)
    )


def test_an_adam_checkpoint(sh):
    model = small_model()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.25)
    model(torch.randn(5, 3)).sum().backward()
    optimizer.step()
    checkpoint = {
        "model": model.state_dict(),
        "optimizer": optimizer.state_dict(),
        "epoch": 7,
        "best": np.float32(0.5),
        "loss": float("inf"),
        "args": argparse.Namespace(out=Path("/runs/a"), device=torch.device("cuda:1"), tag=None),
    }
    torch.save(checkpoint, "a.pt")
    expected = {f"model.{name}": tensor for name, tensor in model.state_dict().items()}
    for index, state in optimizer.state_dict()["state"].items():
        expected |= {f"optimizer.state.{index}.{name}": tensor for name, tensor in state.items()}
    assert_converts_to(sh, "a.pt", expected)
    plain = {
        "optimizer.param_groups.0.lr": 0.25,
        "optimizer.param_groups.0.betas": [0.9, 0.999],
        "epoch": 7,
        "best": 0.5,
        "loss": "inf",
        "args.out": "/runs/a",
        "args.device": "cuda:1",
        "args.tag": None,
    }
    assert {key: metadata(sh, "out.pt")[key] for key in plain} == plain
    assert b"written flat" in sh.run("tensorctl convert a.pt -o a.safetensors").stderr
    before = Path("a.pt").read_bytes()
    assert "nested" in sh.refusal("tensorctl convert a.pt --dtype bf16 -f -o a.pt")
    assert Path("a.pt").read_bytes() == before

    moments = "--with 'a.pt::*.exp_avg' --with 'a.pt::*.step'"
    (group,) = sh.json(f"tensorctl group a.pt -t '*.weight' -t '*.bias' {moments} --json")
    assert [entry["name"] for entry in group["with"][1]] == [
        f"optimizer.state.{i}.step" for i in range(6)
    ]


def test_a_state_dict_is_flat_and_loads_back_into_its_model(sh):
    torch.save(small_model().state_dict(), "a.pt")
    assert sh.run("tensorctl convert a.pt -f -o a.pt").stderr == b""
    small_model().load_state_dict(torch.load("a.pt", weights_only=True))


@pytest.mark.parametrize("zipped", [True, False])
def test_a_whole_module_has_the_names_of_its_state_dict(sh, zipped):
    model = small_model()
    model[0].__dict__["parent"] = model
    torch.save(model, "a.pt", _use_new_zipfile_serialization=zipped)
    assert_converts_to(sh, "a.pt", model.state_dict())


def test_torchscript(sh):
    model = small_model().eval()
    traced = torch.jit.trace(model, torch.randn(2, 3))
    traced.save("a.pt")
    assert_converts_to(sh, "a.pt", model.state_dict())
    torch.jit.freeze(torch.jit.trace(model[0], torch.randn(2, 3))).save("frozen.pt")
    sh("tensorctl convert frozen.pt -o frozen.npz")
    found = {array.tobytes() for array in np.load("frozen.npz").values()}
    assert found == {raw(model[0].weight), raw(model[0].bias)}


class Subclass(torch.Tensor):
    pass


def test_sparse_nested_quantized_meta_and_subclasses(sh):
    x = torch.tensor([[0.0, 1, 0], [2, 0, 3]])
    coo, csr, csc = x.to_sparse(), x.to_sparse_csr(), x.to_sparse_csc()
    sub = x.as_subclass(Subclass)
    sub.extra = torch.ones(2)
    torch.save({"coo": coo, "csr": csr, "csc": csc, "sub": sub}, "a.pt")
    expected = {"coo.indices": coo.indices(), "coo.values": coo.values()}
    expected |= {
        f"csr.{part}": getattr(csr, part)() for part in ("crow_indices", "col_indices", "values")
    }
    expected |= {
        f"csc.{part}": getattr(csc, part)() for part in ("ccol_indices", "row_indices", "values")
    }
    assert_converts_to(sh, "a.pt", expected | {"sub": x, "sub.extra": sub.extra})
    assert metadata(sh, "a.pt")["coo.size"] == [2, 3]

    scales, zeros = torch.tensor([0.5, 0.25]), torch.tensor([1, 2])
    odd = {
        "meta": torch.empty(2, 3, device="meta"),
        "nested": torch.nested.nested_tensor([x[0], x[1, :2]]),
    }
    odd["channel"] = torch.quantize_per_channel(x, scales, zeros, 0, torch.qint8)
    for name in ("qint8", "quint8", "qint32", "quint4x2", "quint2x4"):
        odd[name] = torch.quantize_per_tensor(x, 0.5, 1, getattr(torch, name))
    torch.save(odd, "b.pt")
    assert listed(sh, "b.pt")["meta"]["shape"] == [2, 3]
    assert "--exclude" in sh.refusal("tensorctl convert b.pt -o b.tensor")
    sh("tensorctl convert b.pt --exclude meta -o b.tensor")
    for name in ("channel", "qint8", "quint8", "qint32"):
        assert sh(f"tensorctl convert b.tensor -t {name} --format raw") == raw(odd[name].int_repr())
    for name in ("quint4x2", "quint2x4"):
        sh(f"tensorctl convert b.pt -t {name} --dequantize -o {name}.npy")
        assert np.load(f"{name}.npy").tolist() == odd[name].dequantize().tolist()
    assert sh("tensorctl convert b.tensor -t channel.q_scale --format csv") == b"0.5\n0.25\n"
    assert sh("tensorctl convert b.tensor -t nested.buffer --format raw") == raw(x.flatten()[:5])


@pytest.mark.parametrize("protocol", [2, 3, 5])
def test_embedded_numpy_arrays(sh, protocol):
    cube = np.arange(200, 224, dtype=np.uint8).reshape(2, 3, 4)
    arrays = {
        "plain": cube,
        "fortran": np.asfortranarray(cube),
        "permuted": cube.transpose(1, 2, 0),
        "big": np.arange(3, dtype=">f8"),
        "empty": np.zeros((0, 2), np.int16),
        "text": np.array(["a", "é€"]),
    }
    torch.save(arrays | {"objects": np.array([None])}, "a.pt", pickle_protocol=protocol)
    sh("tensorctl convert a.pt --exclude objects -o a.npz")
    for name, array in arrays.items():
        np.testing.assert_array_equal(np.load("a.npz")[name], array)


def rezip(source, target, change, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w", method) as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))


def test_big_endian_and_deflated_archives(sh):
    assert sys.byteorder == "little"
    base = torch.arange(6.0)
    tensors = {"x": base, "part": base[2:5], "z": torch.complex(base, base + 1)}
    torch.save(tensors, "a.pt")

    def swapped(name, data):
        if "/data/" in name:
            return np.frombuffer(data, np.float32).byteswap().tobytes()
        return b"big" if name.endswith("byteorder") else data

    rezip("a.pt", "big.pt", swapped, zipfile.ZIP_DEFLATED)
    assert torch.equal(torch.load("big.pt")["z"], tensors["z"])
    assert_converts_to(sh, "big.pt", tensors)


def test_devices_are_read_and_kept_without_a_gpu(sh, monkeypatch):
    tensors = {"a": torch.ones(4, dtype=torch.bfloat16), "b": torch.ones(4), "c": torch.tensor(1.0)}
    devices = iter(["cuda:0", "cuda:1", "cpu"])
    monkeypatch.setattr(torch.serialization, "location_tag", lambda storage: next(devices))
    torch.save(tensors, "a.pt")
    groups = [
        (g["device"], g["dtype"], g["nbytes"]) for g in sh.json("tensorctl group a.pt --json")
    ]
    assert groups == [("cuda:0", "bfloat16", 8), ("cuda:1", "float32", 16), ("cpu", "float32", 4)]
    sh("tensorctl convert a.pt -o b.pt")
    seen = []
    torch.load(
        "b.pt", weights_only=True, map_location=lambda storage, at: seen.append(at) or storage
    )
    assert seen == ["cuda:0", "cuda:1", "cpu"]


class Toucher:
    def __reduce__(self):
        return Path.touch, (Path("touched"),), {"inside": torch.ones(2)}


def test_a_pickle_runs_no_code(sh):
    torch.save({"trap": Toucher()}, "a.pt")
    assert list(listed(sh, "a.pt")) == ["trap.inside"]
    assert not Path("touched").exists()
    Path("plain.pt").write_bytes(pickle.dumps({"a": 1}))
    assert "plain pickle" in sh.refusal("tensorctl inspect plain.pt")
