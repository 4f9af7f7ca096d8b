"""Misuse raises tensorctl.Error, and the interpreter lives on."""

import os
import pickle
import signal
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from server import Answer, Server

import tensorctl

# What is tried, the built-in exception that it also raises, and a part of the message.
MISUSES = [
    ("tensorctl.open('absent.pt')", Exception, "absent.pt"),
    ("tensorctl.open('')", Exception, "empty"),
    (r"tensorctl.open('model.safetensors\0')", Exception, "null"),
    ("tensorctl.open(3)", TypeError, "open"),
    ("tensorctl.open(model.path, offset='1')", TypeError, "wrong type"),
    ("tensorctl.open(model.path, endian='middle')", Exception, "'little', 'big'"),
    ("tensorctl.open(model.path, block_size=[2, 2])", Exception, "dequantize=True"),
    ("tensorctl.open(model.path, block_size=[2, 2], dequantize=False)", Exception, "block_size="),
    ("tensorctl.Tensor()", TypeError, "tensorctl.open"),
    ("tensorctl.Model()", TypeError, "tensorctl.open"),
    ("model['conw']", KeyError, "did you mean 'conv'"),
    ("model[0]", KeyError, "no tensor"),
    (r"model['\ud800']", KeyError, "no tensor"),
    ("w[200]", IndexError, "'fc'"),
    ("w[0, 0, 0]", IndexError, "axes"),
    ("w[::0]", IndexError, "step"),
    ("w[[0, 1]]", IndexError, "list"),
    ("w[True]", IndexError, "bool"),
    ("w[torch.tensor([1])]", IndexError, "Tensor"),
    ("w['0,1']", IndexError, "str"),
    ("w[(None,) * 30]", Exception, "26"),
    ("len(w[0, 0])", TypeError, "scalar"),
    ("bool(w)", TypeError, "numpy()"),
    ("w.astype('float')", Exception, "float32"),
    ("w.astype(None)", TypeError, "dtype"),
    ("w.astype('f16', 'wrap')", Exception, "'saturate'"),
    ("w.repack('nhwc')", Exception, "rank 4"),
    ("w.repack(permute=[0, 0])", Exception, "permutation"),
    ("w.repack(permute=[2**40, 0])", TypeError, "out of range"),
    ("w.view(shape=[7, -1])", Exception, "3200 elements"),
    ("w.view(shape=[2**62, 2**62])", Exception, "'fc'"),
    ("w.view('bits8').numpy()", BufferError, "view('uint8')"),
    ("w.view('float6_e2m3fn', [-1])", Exception, "'fc'"),
    ("w.astype('int4').__dlpack__()", BufferError, "numpy()"),
    ("w[:, :3].astype('fp4').torch()", BufferError, "pairs"),
    ("tensorctl.tensor([1, 2])", TypeError, "list"),
    ("tensorctl.tensor('text')", TypeError, "str"),
    ("tensorctl.tensor(10**30)", TypeError, "object"),
    ("tensorctl.tensor(np.ma.masked_array([1], [True]))", TypeError, "mask"),
    ("tensorctl.tensor(np.zeros((1,) * 27))", Exception, "26"),
    ("tensorctl.tensor(torch.ones(2, device='meta'))", TypeError, "CPU"),
    ("tensorctl.tensor(torch.eye(2).to_sparse())", TypeError, "to_dense()"),
    ("tensorctl.stats(torch.masked.masked_tensor(one, one > 0))", TypeError, "wraps"),
    ("tensorctl.stats([one[1:], one.untyped_storage().resize_(0)][0])", TypeError, "freed"),
    ("tensorctl.stats(torch.nn.LazyLinear(2).weight)", TypeError, "'tensor'"),
    ("tensorctl.open(model.path, dtype=np.dtype('>f4'))", Exception, "endian='big'"),
    ("w[torch.tensor(True)]", IndexError, "Tensor"),
    ("w[np.array(1.5)]", IndexError, "ndarray"),
    ("w[0, 0] == 0", TypeError, "numpy()"),
    ("w != model['fc']", TypeError, "numpy()"),
    ("0 in w[0]", TypeError, "numpy()"),
    ("float(w)", TypeError, "one element"),
    ("tensorctl.save('o.pt', {1: w})", TypeError, "save"),
    ("tensorctl.save('o.pt', {'a': {'b': w}})", TypeError, "'a'"),
    ("tensorctl.save('o.pt', w, {'a': object()})", TypeError, "'a'"),
    ("tensorctl.save('o.pt', w, max_shard_size=1)", Exception, "ends in /"),
    ("tensorctl.save('o.npy', model)", Exception, "o.npy"),
    ("tensorctl.save('o.what', w)", Exception, "format="),
    ("tensorctl.group(model)", TypeError, "values()"),
    ("tensorctl.nonzero(w, 'big')", Exception, "big"),
    ("tensorctl.eval('a +', a=w)", Exception, "^"),
    ("tensorctl.eval('a + b', a=w)", Exception, "no operand 'b'; give it as b=\n"),
    ("tensorctl.eval('a + b', a=w, b=w[:3])", Exception, "[3,16]"),
    ("tensorctl.set_threads(-1)", Exception, "0"),
]


@pytest.mark.filterwarnings("ignore:.*MaskedTensor")
@pytest.mark.parametrize(("code", "also", "words"), MISUSES, ids=[row[0] for row in MISUSES])
def test_misuse(weights, code, also, words):
    model = tensorctl.open("model.safetensors")
    names = {"tensorctl": tensorctl, "np": np, "torch": torch, "model": model, "w": model["fc"]}
    with pytest.raises(tensorctl.Error) as caught:
        eval(code, names | {"one": torch.ones(1000)})
    assert isinstance(caught.value, also)
    assert words in str(caught.value)
    assert "--" not in str(caught.value)
    assert os.listdir() == ["model.safetensors"]


def test_an_error_tells_where_and_survives_a_pickle():
    tensorctl.save("a.tensor", {"w": b"some bytes"})
    Path("a.tensor").write_bytes(Path("a.tensor").read_bytes().replace(b"some b", b"same b"))
    with pytest.raises(tensorctl.Error, match="checksum") as caught:
        tensorctl.open("a.tensor")["w"].numpy()
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.kind, error.file, error.tensor) == ("bad_input", os.path.abspath("a.tensor"), "w")
    assert str(error) == str(caught.value)


@pytest.mark.parametrize("written", ["in/model.safetensors", "in/more.safetensors"])
def test_a_model_that_has_changed_is_not_saved_as_a_folder(weights, written):
    os.renames("model.safetensors", "in/model.safetensors")
    model = tensorctl.open("in")
    tensorctl.save(written, {"other": np.ones(3)}, force=True)
    with pytest.raises(tensorctl.Error, match="no longer the model"):
        tensorctl.save("out/", model)
    assert os.listdir() == ["in"]


def test_a_file_that_has_shrunk(weights):
    stored = tensorctl.open("model.safetensors")["fc"]
    os.truncate("model.safetensors", 100)
    for tensor in (stored, stored[:, ::2], stored.astype("float16")):
        with pytest.raises(tensorctl.Error, match="changed"):
            tensor.numpy()


@pytest.mark.parametrize("dtype", ["numpy:O", "numpy:i4,i4", "numpy:<f4", "numpy:?!", "torch:load"])
def test_a_file_cannot_make_objects_of_its_bytes(dtype):
    header = f'{{"name":"w","dtype":"{dtype}","bits":64,"shape":[1]}}\n'
    Path("a.tensor").write_bytes(header.encode() + b"AAAAAAAA")
    stored = tensorctl.open("a.tensor")["w"]
    for export in (stored.numpy, stored.torch):
        with pytest.raises(tensorctl.Error, match="has no dtype"):
            export()


def test_too_large_for_memory():
    with pytest.raises(MemoryError):
        tensorctl.tensor(np.broadcast_to(np.uint8(1), (2**29, 2**29)))


@pytest.mark.parametrize(
    "step",
    [
        lambda t: t[::-1],
        lambda t: t.astype("int32" if t.dtype == "int64" else "int64"),
        lambda t: tensorctl.eval("a + 0", a=t),
        lambda t: tensorctl.eval("(a[::-1] + 0)[::-1]", a=t),
        lambda t: tensorctl.eval("int64(float64(" * 28 + "a" + "))" * 28, a=t),
    ],
)
def test_the_longest_chain_of_steps_can_be_read(step):
    values = np.arange(200_000)
    chain = [tensorctl.tensor(values)]
    with pytest.raises(tensorctl.Error, match="steps are pending"):
        chain.extend(step(chain[-1]) for _ in range(10_000))
    assert len(chain) > 10
    assert np.array_equal(pickle.loads(pickle.dumps(chain[-1])), values)


def interrupt_when(is_ready):
    # A process that a shell starts in the background ignores the signal.
    signal.signal(signal.SIGINT, signal.default_int_handler)

    def wait():
        while not is_ready():
            time.sleep(0.005)
        signal.raise_signal(signal.SIGINT)

    threading.Thread(target=wait, daemon=True).start()


def test_other_threads_run_meanwhile_and_ctrl_c_leaves_no_file():
    threads = lambda: len(os.listdir("/proc/self/task"))  # noqa: E731
    before = threads()
    interrupt_when(lambda: threads() > before + 1)
    with pytest.raises(KeyboardInterrupt):
        tensorctl.save("a.tensor", np.broadcast_to(np.uint8(1), (2**25, 2**25)), compress=True)
    assert os.listdir() == []


def test_ctrl_c_does_not_wait_for_a_silent_server():
    with Server(lambda _: Answer(200, b"x" * 100, drop_after=1, stalls=True)) as server:
        interrupt_when(lambda: server.requests)
        with pytest.raises(KeyboardInterrupt):
            tensorctl.open(server.url + "/a.safetensors")
        assert len(server.requests) == 1


def test_the_interpreter_may_end_in_the_middle_of_work(python):
    script = """
import threading, time, numpy, tensorctl
endless = numpy.broadcast_to(numpy.float32(1), (2**25, 2**25))
threading.Thread(target=tensorctl.stats, args=[endless], daemon=True).start()
time.sleep(0.2)
print("done")
"""
    assert python(script) == "done\n"
