"""Tensors among threads, processes and a Dask cluster."""

import json
import multiprocessing
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
import torch.distributed.checkpoint as dcp
from server import Server

import tensorctl


@pytest.fixture
def layers():
    """The arrays in the sharded folder model/, of 1 MiB each."""
    random = np.random.default_rng(1)
    arrays = {f"l{i}": random.normal(i, size=(512, 512)).astype(np.float32) for i in range(8)}
    tensorctl.save("model/", arrays, max_shard_size="2MiB")
    return arrays


def test_a_pickle_is_a_reference(layers, python):
    model = tensorctl.open("model")
    lazy = tensorctl.eval("a - b", a=model["l1"][::2], b=model["l6"][1].astype("float16"))
    Path("lazy.pickle").write_bytes(pickle.dumps(lazy.repack("column-major").view("int32")))
    assert os.path.getsize("lazy.pickle") < 1500
    python("import pickle, numpy; numpy.save('out', pickle.load(open('lazy.pickle', 'rb')))")
    expected = layers["l1"][::2] - layers["l6"][1].astype(np.float16)
    assert np.array_equal(np.load("out.npy"), expected.view(np.int32))


def test_a_worker_reads_only_its_share(layers, python):
    Path("a.pickle").write_bytes(pickle.dumps(tensorctl.open("model")["l3"]))
    read = python("""
import pickle, tensorctl
count = lambda: int(open("/proc/self/io").readline().split()[1])
before = count()
tensorctl.stats(pickle.load(open("a.pickle", "rb")))
print(count() - before)
""")
    assert 1 << 20 <= int(read) < 3 << 19


def test_a_reference_to_a_changed_file_is_refused(weights):
    pickled = pickle.dumps(tensorctl.open("model.safetensors")["fc"])
    tensorctl.save("model.safetensors", {**weights, "fc": -weights["fc"]}, force=True)
    with pytest.raises(tensorctl.Error, match="no longer the model"):
        pickle.loads(pickled)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("path", "behind"),
    [("dcp", "dcp/__0_0.distcp"), ("m.onnx", "m.data"), ("q.safetensors", "config.json")],
)
def test_so_is_one_whose_other_files_have_changed(path, behind):
    dcp.save({"w": torch.ones(2)}, checkpoint_id="dcp", no_dist=True)
    weight = onnx.numpy_helper.from_array(np.ones(1000), "w")
    graph = onnx.helper.make_model(onnx.helper.make_graph([], "g", [], [], [weight]))
    onnx.save(graph, "m.onnx", save_as_external_data=True, location="m.data")
    tensorctl.save("q.safetensors", {"w": np.ones(2)})
    Path("config.json").write_text("{}")
    pickles = [pickle.dumps(tensorctl.open(path, dequantize=True)["w"]) for _ in range(2)]
    assert pickle.loads(pickles[0]).numpy()[0] == 1
    os.utime(behind, (0, 0))
    with pytest.raises(tensorctl.Error, match="no longer the model"):
        pickle.loads(pickles[1])


@pytest.mark.filterwarnings("ignore")
def test_the_folder_of_many_shards_is_listed_once(layers, monkeypatch):
    listed = []
    with monkeypatch.context() as patch:
        patch.setattr(os, "listdir", lambda folder: listed.append(folder) or [])
        tensorctl.open("model", dequantize=True)
    assert listed == [os.fsencode(os.path.abspath("model"))]


def test_a_pickle_has_the_index_as_it_was(weights):
    index = np.array(0)
    row = tensorctl.open("model.safetensors")["fc"][index]
    index += 1
    assert np.array_equal(pickle.loads(pickle.dumps(row)), weights["fc"][0])


def test_what_has_no_file_is_pickled_by_value(weights):
    command = ["tensorctl", "repack", "model.safetensors", "-t", "conv", "--to", "nChw8c"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as writer:
        piped = tensorctl.open(f"/dev/fd/{writer.stdout.fileno()}")
    for tensor in (piped["conv"], tensorctl.tensor(weights["conv"])):
        back = pickle.loads(pickle.dumps(tensor))
        assert repr(back) == repr(tensor)
        assert np.array_equal(back, weights["conv"])
    with pytest.raises(tensorctl.Error, match="pipe"):
        pickle.dumps(piped)


def test_threads_share_a_model(layers):
    model = tensorctl.open("model")
    names = list(layers) * 8
    with ThreadPoolExecutor(8) as pool:
        halves = pool.map(lambda name: model[name].astype("float16").numpy(), names)
        for name, half in zip(names, halves, strict=True):
            assert np.array_equal(half, layers[name].astype(np.float16))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_workers_make_their_own_connections(layers):
    tensorctl.save("a.safetensors", layers)
    data = Path("a.safetensors").read_bytes()
    ports = []

    def answer(request):
        ports.append(request.client_address[1])
        return request.ranged(data)

    def check(names):
        sys.exit(not all(np.array_equal(model[name], layers[name]) for name in names))

    with Server(answer) as server:
        model = tensorctl.open(server.url + "/a.safetensors")
        assert np.array_equal(model["l0"], layers["l0"])
        fork = multiprocessing.get_context("fork")
        workers = [fork.Process(target=check, args=[list(layers)[i::2]]) for i in range(2)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join(60)
        assert [worker.exitcode for worker in workers] == [0, 0]
        assert np.array_equal(pickle.loads(pickle.dumps(model["l7"])), layers["l7"])
    assert len(set(ports)) >= 3


def test_each_open_sees_the_remote_file_as_it_is_now():
    with Server(lambda request: request.ranged(Path("a.npy").read_bytes())) as server:
        for count in (3, 5):
            np.save("a.npy", np.arange(count))
            (stored,) = tensorctl.open(server.url + "/a.npy").values()
            assert stored.numpy().tolist() == list(range(count))


def test_the_dask_example_agrees_with_the_program(layers, root, cli):
    example = [sys.executable, root / "python/examples/dask_stats.py", "model"]
    lines = subprocess.check_output(example, text=True, timeout=200).splitlines()
    listed = cli("inspect", "model", "--stats", "--json")
    assert len(listed) == len(layers)
    assert list(map(json.loads, lines)) == [
        {"name": t["name"], "stats": t["stats"]} for t in listed
    ]
