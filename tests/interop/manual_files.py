"""The files and servers that the manual's examples take for granted, a function for each page.

Each function prepares the current folder and yields. Once the page's examples have run, it checks
what they wrote.
"""

import contextlib
import json
import os
import sys
from pathlib import Path

import flatbuffers
import numpy as np
import packers
import safetensors.numpy
import safetensors.torch
import torch
import torch.distributed.checkpoint as dcp
from ai_edge_litert import schema_py_generated as tflite
from conftest import ROOT
from gguf_files import save_llama
from language_models import loaded, logits_of, trained_adapter
from PIL import Image
from server import Answer, Server
from transformers import LlamaConfig, LlamaForCausalLM

PAGES = {}


def page(function):
    PAGES[f"docs/{function.__name__}.md"] = contextlib.contextmanager(function)
    return function


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def randomize(parameters, seed=0):
    """From NumPy, since the pages show the results and torch's generator depends on the CPU."""
    for i, parameter in enumerate(parameters):
        parameter.data = torch.from_numpy(noise(*parameter.shape, seed=[seed, i]) / 50)


def llama(folder=None, seed=0):
    sizes = {"vocab_size": 256, "hidden_size": 128, "intermediate_size": 256}
    model = LlamaForCausalLM(LlamaConfig(num_hidden_layers=1, num_attention_heads=4, **sizes))
    randomize(model.parameters(), seed)
    if folder:
        model.save_pretrained(folder)
        for name in ("tokenizer.json", "tokenizer_config.json"):
            Path(folder, name).write_text("{}")
    return model


def require_weights(folder, weights, dtype):
    expected = {name: weight.to(dtype) for name, weight in weights.items()}
    torch.testing.assert_close(loaded(folder).state_dict(), expected, rtol=0, atol=0)


@page
def commands(sh, monkeypatch):
    yield
    assert Path("tensorctl.1").read_text().startswith(".TH")


@page
def training(sh, monkeypatch):
    llama("base")
    for step in (400, 500):
        weights = llama(seed=step).state_dict()
        moments = {name: {"exp_avg": weight / 3} for name, weight in weights.items()}
        state = {"model": weights, "optimizer": {"state": moments}, "step": step}
        dcp.save(state, checkpoint_id=f"step-{step}", no_dist=True)
    wrapped = {f"model.{name}": weight for name, weight in weights.items()}
    optimizers = [{"state": dict(enumerate(moments.values()))}]
    torch.save({"state_dict": wrapped, "optimizer_states": optimizers, "epoch": 3}, "last.ckpt")
    yield
    require_weights("published", weights, torch.bfloat16)
    require_weights("from-ckpt", weights, torch.bfloat16)
    halved = torch.load("last.ckpt")
    torch.testing.assert_close(halved["state_dict"], wrapped, rtol=0, atol=0)
    assert halved["optimizer_states"][0]["state"][0]["exp_avg"].dtype == torch.bfloat16
    assert torch.load("light.ckpt")["optimizer_states"][0]["state"][0] == {}


@page
def quantized(sh, monkeypatch):
    monkeypatch.setattr(packers, "RNG", np.random.default_rng(0))
    weights, stored = llama("model-gptq").half().state_dict(), {}
    for name, weight in weights.items():
        if "_proj" in name:
            tensors, values, config = packers.gptq(*weight.shape)
            weights[name] = torch.from_numpy(values)
            stem = name.removesuffix("weight")
            stored |= {stem + end: np.ascontiguousarray(array) for end, array in tensors.items()}
        else:
            stored[name] = weight.numpy()
    safetensors.numpy.save_file(stored, "model-gptq/model.safetensors")
    path = Path("model-gptq/config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"quantization_config": config}))
    save_llama("f16.gguf", lambda *shape: noise(*shape).astype(np.float16))
    save_llama("m.gguf", noise, split_max_tensors=4)
    Path("chat.jinja").write_text("{{ messages }}")
    yield
    require_weights("model-bf16", weights, torch.bfloat16)
    metadata = sh.json("tensorctl inspect fixed.gguf --metadata --json")[0]["metadata"]
    assert metadata["llama.context_length"] == 8192
    assert metadata["tokenizer.chat_template"] == "{{ messages }}"
    assert len(sh.json("tensorctl inspect whole.gguf --json")) == 12


@page
def merging(sh, monkeypatch):
    llama("math", seed=1)
    llama("code", seed=2)
    adapted = trained_adapter(llama("llama"), "adapter", target_modules=["q_proj", "v_proj"])
    randomize([parameter for parameter in adapted.parameters() if parameter.requires_grad])
    adapted.save_pretrained("adapter")
    sh("tensorctl convert llama/ --quantize int8 -o llama-int8/")

    Path("pipeline/unet").mkdir(parents=True)
    for name in ("model_index.json", "unet/config.json"):
        Path("pipeline", name).write_text("{}")
    unet, down, up = "unet/diffusion_pytorch_model.safetensors", noise(2, 8), noise(8, 2)
    safetensors.numpy.save_file({"mid_block.to_q.weight": noise(8, 8)}, f"pipeline/{unet}")
    stem = "lora_unet_mid_block_to_q"
    for name in ("style", "detail"):
        factors = {f"{stem}.lora_down.weight": down, f"{stem}.lora_up.weight": up}
        safetensors.numpy.save_file(factors, f"{name}.safetensors")
    yield
    torch.testing.assert_close(logits_of(loaded("merged")), logits_of(adapted))
    for folder in ("merged-bf16", "average", "both"):
        loaded(folder)
    (styled,) = safetensors.numpy.load_file(f"styled/{unet}").values()
    np.testing.assert_allclose(styled, noise(8, 8) + 1.2 * up @ down, atol=1e-5)


@page
def checkpoints(sh, monkeypatch):
    weights = llama("llama").state_dict()
    monkeypatch.setenv("SLURM_ARRAY_TASK_ID", "1")
    yield
    require_weights("llama-bf16", weights, torch.bfloat16)


@page
def computing(sh, monkeypatch):
    whole = {"l.wq.weight": torch.rand(4, 6), "l.wo.weight": torch.rand(6, 4)}
    for rank in (0, 1):
        pieces = zip(whole, (0, 1), strict=True)
        state = {name: whole[name].chunk(2, axis)[rank].clone() for name, axis in pieces}
        torch.save(state, f"rank{rank}.pt")
    rows = {"q": 4096, "k": 1024, "v": 1024}
    for folder, tensors in [
        ("llama", {f"l.{name}_proj.weight": noise(count, 2) for name, count in rows.items()}),
        ("moe", {f"l.experts.{i}.w1.weight": noise(2, 3) for i in range(64)}),
    ]:
        Path(folder).mkdir()
        safetensors.numpy.save_file(tensors, f"{folder}/model.safetensors")
    yield
    torch.testing.assert_close(safetensors.torch.load_file("whole.safetensors"), whole)
    sh("tensorctl diff unfused llama")
    assert sh.json("tensorctl inspect stacked --json")[0]["shape"] == [64, 2, 3]


def save_tflite(path):
    """A model of no operators, with the input of a quantized image classifier."""
    port, graph, model = tflite.TensorT(), tflite.SubGraphT(), tflite.ModelT()
    port.name, port.type, port.shape = "input", tflite.TensorType.INT8, [1, 224, 224, 3]
    port.quantization = tflite.QuantizationParametersT()
    port.quantization.scale, port.quantization.zeroPoint = [1 / 255], [-128]
    graph.tensors, graph.inputs, graph.outputs = [port], [0], [0]
    model.version, model.subgraphs, model.buffers = 3, [graph], [tflite.BufferT()]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    Path(path).write_bytes(builder.Output())


@page
def devices(sh, monkeypatch):
    reference = noise(1, 3, 8, 8)
    np.save("reference.npy", reference)
    reference.transpose(0, 2, 3, 1).tofile("dump.raw")
    np.pad(reference, [(0, 0), (0, 1), (0, 0), (0, 0)]).tofile("padded.raw")
    codes = (np.round(reference / 0.05) + 3).astype(np.int8)
    codes.tofile("output.bin")
    reference.astype(np.float16).tofile("half.bin")
    codes.transpose(0, 2, 3, 1).tofile("nhwc.bin")

    errors = {"stem": 0.005, "conv1": 0.01, "conv2": 0.3, "classifier": 0.5}
    layers = {name: noise(1, 8, 4, 4, seed=i) for i, name in enumerate(errors)}
    np.savez("layers.npz", **layers)
    Path("dumps").mkdir()
    for name, error in errors.items():
        (layers[name] + error * noise(1, 8, 4, 4, seed=9)).tofile(f"dumps/{name}.raw")

    save_tflite("model.tflite")
    pixels = np.random.default_rng(0).integers(0, 256, (224, 224, 3), np.uint8)
    Image.fromarray(pixels).save("cat.png")
    scores = np.zeros(1000, np.uint8)
    scores[[281, 285, 282, 287, 283]] = [140, 60, 30, 9, 4]
    scores.tofile("scores.raw")
    yield
    assert np.array_equal(np.fromfile("input.raw", np.int8), pixels.ravel().astype(int) - 128)
    normalized = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    planes = normalized.transpose(2, 0, 1).ravel()
    np.testing.assert_allclose(np.fromfile("input-float.raw", np.float32), planes, atol=1e-5)


@page
def remote(sh, monkeypatch):
    weights = llama("bucket/llama").state_dict()
    files = {f"/{path}": path.read_bytes() for path in Path("bucket/llama").iterdir()}
    keys = "".join(
        f"<Contents><Key>{name.removeprefix('/bucket/')}</Key></Contents>" for name in files
    )

    def s3(request):
        if "list-type" in request.path:
            return Answer(200, f"<ListBucketResult>{keys}</ListBucketResult>".encode())
        data = files.get(request.file_path)
        return Answer(404) if data is None else request.ranged(data)

    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", os.getcwd())
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Server(s3) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        yield
    assert np.load("rows.npy").shape == (100, 768)
    require_weights("llama-bf16", weights, torch.bfloat16)


@page
def recipes(sh, monkeypatch):
    # This ssh connects to nothing: a host is a folder.
    for path, script in [("bin/ssh", 'cd "$1" && shift && sh -c "$*"'), ("board/run", "wc -c $1")]:
        Path(path).parent.mkdir()
        Path(path).write_text(f"#!/bin/sh\n{script}\n")
        Path(path).chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('bin').resolve()}:{os.environ['PATH']}")
    Path("trainer/runs").mkdir(parents=True)
    torch.save({"model": {"w": torch.ones(2)}, "ema": {"w": torch.ones(2)}}, "trainer/runs/last.pt")
    np.save("x.npy", noise(1, 3, 4, 4))
    yield
    assert list(safetensors.torch.load_file("model.safetensors")) == ["model.w"]
    resnet = safetensors.torch.load_file("resnet18-bf16.safetensors")
    assert resnet["fc.weight"].dtype == torch.bfloat16


@page
def seeing(sh, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    yield
    shown = Image.open(ROOT / "docs/images/plot.png")
    assert np.array_equal(Image.open("plot.png"), shown)
