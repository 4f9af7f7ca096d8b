"""GGUF files that tensorctl writes, beside those of llama.cpp and of the gguf package."""

import os
from pathlib import Path

import gguf
import numpy as np
import pytest
from gguf import GGUFValueType as Value
from gguf_files import save_llama

PROGRAMS = os.environ.get("TENSORCTL_CONDA_ENV")
needs_llama_cpp = pytest.mark.skipif(not PROGRAMS, reason="TENSORCTL_CONDA_ENV is not set")
TYPES = ["q8_0", "q4_0", "q4_1", "q5_0", "q5_1", "q4_k", "q5_k", "q6_k"]
RNG = np.random.default_rng(0)


def normal(rows, columns):
    return RNG.standard_normal((rows, columns), np.float32) / 20


def awkward(rows, columns):
    weights = normal(rows, columns)
    weights[0], weights[1], weights[2], weights[3] = 0, -0.0, 0.25, -3
    weights[4:8] = np.abs(weights[4:8]) * [[1], [-1], [1e-9], [1e-20]]
    weights[8:40] = np.round(weights[8:40] * 100) / 16  # ties, and both zeros
    weights[40:60] *= RNG.random((20, columns)) < 0.05
    weights[60:100] *= np.exp(RNG.standard_normal((40, columns)) * 3) / 100
    return weights


def tensors_of(path):
    return {t.name: (t.tensor_type, t.data.tobytes()) for t in gguf.GGUFReader(path).tensors}


def fields_of(path):
    return {k: (f.types, f.contents()) for k, f in gguf.GGUFReader(path).fields.items()}


@needs_llama_cpp
@pytest.mark.parametrize("kind", TYPES)
def test_the_bytes_of_llama_quantize(sh, kind):
    save_llama("m.gguf", awkward)
    sh(f"{PROGRAMS}/bin/llama-quantize --pure m.gguf theirs.gguf {kind}")
    sh(f"tensorctl convert m.gguf --quantize {kind} -o ours.gguf")
    assert tensors_of("ours.gguf") == tensors_of("theirs.gguf")
    assert fields_of("ours.gguf") == fields_of("theirs.gguf")
    assert sh("tensorctl convert theirs.gguf --format gguf") == Path("theirs.gguf").read_bytes()


@needs_llama_cpp
def test_llama_cpp_runs_a_mix_that_was_merged_from_a_split(sh):
    save_llama("m.gguf", normal, split_max_tensors=5)
    names = ["token_embd", "output", "*_q", "*_k", "*_v", "*_output", "*_up", "*"]
    rules = " ".join(f"--quantize '{n}.weight={t}'" for n, t in zip(names, TYPES, strict=True))
    sh(f"tensorctl convert m-00001-of-00003.gguf {rules} -o mix.gguf")
    assert {kind.name.lower() for kind, _ in tensors_of("mix.gguf").values()} == {*TYPES, "f32"}
    assert not [key for key in fields_of("mix.gguf") if key.startswith("split")]
    result = sh.run(f"{PROGRAMS}/bin/llama-simple -m mix.gguf -n 4 a")
    assert result.returncode == 0
    assert b"decoded 4 tokens" in result.stderr


@pytest.mark.parametrize("route", ["", "| tensorctl convert", "-z | tensorctl convert"])
def test_an_unchanged_file_comes_back(sh, route):
    save_llama("m.gguf", normal)
    assert sh(f"tensorctl convert m.gguf {route} --format gguf") == Path("m.gguf").read_bytes()


def test_editing_keys_and_names(sh):
    save_llama("m.gguf", normal)
    before = fields_of("m.gguf")
    Path("template").write_bytes(b"\xef\xbb\xbf{{ a }}\r\n\xc3\xa9")
    sh(
        "tensorctl convert m.gguf -f -o m.gguf --rename '^output.w=head.w'"
        " --set-metadata llama.context_length=4096 --set-metadata a:f32=0.5"
        " --set-metadata b:bool=true --set-metadata c=7 --set-metadata llama.block_count:u64=1"
        " --set-metadata-file tokenizer.chat_template=template"
    )
    assert list(fields_of("m.gguf").items()) == list(
        {
            **before,
            "GGUF.kv_count": ([Value.UINT64], before["GGUF.kv_count"][1] + 4),
            "llama.context_length": ([Value.UINT32], 4096),
            "llama.block_count": ([Value.UINT64], 1),
            "a": ([Value.FLOAT32], 0.5),
            "b": ([Value.BOOL], True),
            "c": ([Value.STRING], "7"),
            "tokenizer.chat_template": ([Value.STRING], "{{ a }}\né"),
        }.items()
    )
    assert "head.weight" in tensors_of("m.gguf")
    for value in ("long", "-1", "4294967296", "1.5"):
        edit = f"--set-metadata llama.context_length={value}"
        assert "llama.context_length" in sh.refusal(f"tensorctl convert m.gguf {edit} -o x.gguf")


def test_requantizing_needs_saying(sh):
    save_llama("m.gguf", normal)
    sh("tensorctl convert m.gguf --quantize q8_0 -o q8.gguf")
    assert "--dequantize" in sh.refusal("tensorctl convert q8.gguf --quantize q4_0 -o q4.gguf")
    sh("tensorctl convert q8.gguf --dequantize --quantize q4_0 -o q4.gguf")
    source = gguf.GGUFReader("q8.gguf").tensors[0]
    values = gguf.dequantize(source.data, source.tensor_type)
    expected = gguf.quantize(values, gguf.GGMLQuantizationType.Q4_0).tobytes()
    assert tensors_of("q4.gguf")[source.name][1] == expected
    assert fields_of("q4.gguf")["general.file_type"] == ([Value.UINT32], 2)
