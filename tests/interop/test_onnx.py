"""What the onnx package writes is read, and it reads what is written."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from onnx.numpy_helper import from_array

TYPES = [t for t in TensorProto.DataType.values() if t not in (0, TensorProto.STRING)]
every_type = pytest.mark.parametrize("data_type", TYPES, ids=TensorProto.DataType.Name)


def sample(data_type, shape):
    dtype = helper.tensor_dtype_to_np_dtype(data_type)
    rng = np.random.default_rng(data_type)
    if dtype.kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    if dtype.kind == "c":
        return np.asarray(rng.normal(size=shape) + 1j * rng.normal(size=shape)).astype(dtype)
    lowest = 1 if data_type == TensorProto.FLOAT8E8M0 else -4
    return np.asarray(rng.integers(lowest, 5, shape)).astype(dtype)


def graph_of(nodes=(), initializers=(), **more):
    return helper.make_graph(list(nodes), "graph", [], [], list(initializers), **more)


def constant(output, **value):
    return helper.make_node("Constant", [], [output], **value)


def read_back(sh, path, name):
    written = sh(f"tensorctl convert {path} -t '{name}' --format onnx")
    return numpy_helper.to_array(onnx.load_tensor_from_string(written))


def check_tensors(sh, path, expected):
    assert [t["name"] for t in sh.json(f"tensorctl inspect {path} --json")] == list(expected)
    for name, array in expected.items():
        np.testing.assert_array_equal(read_back(sh, path, name), array, strict=True)


@every_type
def test_raw_data_comes_back_as_it_was(sh, data_type):
    for shape in [(), (2, 0), (3, 5)]:
        array = sample(data_type, shape)
        original = from_array(array, "w").SerializeToString()
        listed = sh("tensorctl inspect --in-format onnx --json", original).decode()
        assert f'"dtype":"{array.dtype}"' in listed
        script = "tensorctl convert --in-format onnx | tensorctl convert --format onnx"
        assert sh(script, original) == original


@every_type
def test_typed_fields(sh, data_type):
    for shape in [(), (0,), (3, 5), (300_001,)]:
        typed = helper.make_tensor("w", data_type, shape, sample(data_type, shape).flatten())
        assert not typed.HasField("raw_data")
        onnx.save_tensor(typed, "t.pb")
        expected = from_array(numpy_helper.to_array(typed), "w").SerializeToString()
        assert sh("tensorctl convert t.pb --format onnx") == expected


@pytest.mark.parametrize("data_type", [TensorProto.DOUBLE, TensorProto.INT32])
def test_a_field_in_several_pieces(sh, data_type):
    array = sample(data_type, (400_000,))
    field = helper.tensor_dtype_to_field(data_type)
    # Protobuf merges messages that follow one another.
    pieces = [TensorProto(**{field: piece}) for piece in np.split(array, [3, 250_000])]
    pieces.insert(1, TensorProto(name="w", dims=array.shape, data_type=data_type))
    Path("t.pb").write_bytes(b"".join(piece.SerializeToString() for piece in pieces))
    check_tensors(sh, "t.pb", {"w": numpy_helper.to_array(onnx.load_tensor("t.pb"))})


@pytest.mark.parametrize(("length", "verdict"), [(9_999, "more"), (10_001, "fewer")])
def test_a_long_field_is_counted_as_it_is_read(sh, length, verdict):
    tensor = TensorProto(name="w", dims=[length], data_type=7, int64_data=range(10_000))
    onnx.save_tensor(tensor, "t.pb")
    assert f"'w': it has {verdict} values" in sh.refusal("tensorctl convert t.pb -o t.npy")


def test_every_place_that_a_model_keeps_tensors(sh):
    def tensor(value, name=None):
        return from_array(np.float32([value]), name)

    sparse = helper.make_sparse_tensor(tensor(9, "s"), from_array(np.int64([5])), [2, 3])
    nodes = [
        constant("c", value=tensor(3, "ignored")),
        constant("f", value_float=0.5),
        constant("i", value_int=-7),
        constant("fs", value_floats=[1.0, 2.0]),
        constant("is", value_ints=[-1, 2**40]),
        helper.make_node("ConstantOfShape", ["is"], ["fill"], value=tensor(4)),
        helper.make_node("Custom", [], ["many"], items=[tensor(5), tensor(6)], alpha=0.1),
        helper.make_node(
            "If",
            ["c"],
            ["y"],
            else_branch=graph_of([], [tensor(7, "w")]),
            then_branch=graph_of([constant("w", value=tensor(8))]),
        ),
    ]
    passed_in = constant("passed_in")
    passed_in.attribute.add(name="value_float", ref_attr_name="gain", type=1)
    function = helper.make_function("x", "fn", [], [], [constant("k", value_int=1), passed_in], [])
    graph = graph_of(nodes, [tensor(1, "w"), tensor(2, "w.1")], sparse_initializer=[sparse])
    model = helper.make_model(graph, functions=[function], producer_name="p", producer_version="1")
    helper.set_model_props(model, {"author": "é"})
    onnx.save(model, "m.onnx")

    expected = {
        "w": np.float32([1]),
        "w.1": np.float32([2]),
        "s.values": np.float32([9]),
        "s.indices": np.int64([5]),
        "s.shape": np.int64([2, 3]),
        "c": np.float32([3]),
        "f": np.float32(0.5),
        "i": np.int64(-7),
        "fs": np.float32([1, 2]),
        "is": np.int64([-1, 2**40]),
        "fill.value": np.float32([4]),
        "many.items.0": np.float32([5]),
        "many.items.1": np.float32([6]),
        "w.2": np.float32([7]),
        "w.3": np.float32([8]),
        "k": np.int64(1),
    }
    check_tensors(sh, "m.onnx", expected)
    metadata = sh.json("tensorctl inspect m.onnx --metadata --json")[0]["metadata"]
    assert metadata == {"producer_name": "p", "producer_version": "1", "author": "é"}
    assert sh("cat m.onnx | tensorctl convert --in-format onnx") == sh("tensorctl convert m.onnx")


def test_unreadable_entries_do_not_spoil_a_model(sh):
    tensors = [
        helper.make_tensor("text", TensorProto.STRING, [1], [b"a"]),
        TensorProto(name="future", data_type=99, raw_data=b"?"),
        from_array(np.int8([1]), "w"),
    ]
    onnx.save(helper.make_model(graph_of([constant("s", value_strings=["a"])], tensors)), "m.onnx")
    listed = sh.json("tensorctl inspect m.onnx --json")
    assert [t["name"] for t in listed if "unreadable" in t] == ["text", "future", "s"]
    assert "--exclude" in sh.refusal("tensorctl convert m.onnx -o m.tensor")
    assert read_back(sh, "m.onnx", "w") == [1]


def test_other_messages_are_refused_by_name(sh):
    array = np.float32([1, 2])
    sequence = numpy_helper.from_list([array], "y")
    for message, verdict in [
        (sequence, "SequenceProto"),
        (numpy_helper.from_list([[array]], "nested"), "SequenceProto"),
        (numpy_helper.from_optional(array, "y"), "OptionalProto"),
        (numpy_helper.from_dict({np.int64(1): array}, "y"), "MapProto"),
        (graph_of([constant("c", value_int=1)]), "GraphProto"),
    ]:
        Path("x.pb").write_bytes(message.SerializeToString())
        assert verdict in sh.refusal("tensorctl inspect x.pb")


@pytest.mark.parametrize("one_file", [True, False])
def test_external_data_with_few_descriptors(sh, one_file):
    arrays = [np.arange(i, i + 300, dtype="int32") for i in range(200)]
    model = helper.make_model(graph_of([], [from_array(a, f"w{i}") for i, a in enumerate(arrays)]))
    os.mkdir("sub")
    onnx.save(model, "sub/m.onnx", save_as_external_data=True, all_tensors_to_one_file=one_file)
    assert os.path.getsize("sub/m.onnx") < 50_000
    written = sh("ulimit -n 40; tensorctl convert sub/m.onnx --threads 2 --format safetensors")
    assert written.endswith(np.concatenate(arrays).tobytes())


def save_external(shape, **place):
    tensor = TensorProto(name="w", dims=shape, data_type=TensorProto.UINT8, data_location=1)
    for key, value in place.items():
        tensor.external_data.add(key=key, value=value)
    Path("sub").mkdir()
    Path("sub/m.onnx").write_bytes(helper.make_model(graph_of([], [tensor])).SerializeToString())


@pytest.mark.parametrize(
    ("place", "verdict"),
    [
        ({"location": "../outside"}, "within its own folder"),
        ({"location": "a/../../outside"}, "within its own folder"),
        ({"location": "{here}/outside"}, "within its own folder"),
        ({}, "no location"),
        ({"location": "absent"}, "beside it"),
        ({"location": "fifo"}, "not a regular file"),
        ({"location": "empty"}, "truncated"),
        ({"location": "data", "offset": "1"}, "truncated"),
        ({"location": "data", "offset": "-1"}, "offset is '-1'"),
        ({"location": "data", "offset": str(2**63 - 1)}, "64 bits"),
        ({"location": "data", "length": "3"}, "length is 3"),
    ],
)
def test_bad_external_data_is_refused(sh, place, verdict):
    save_external([4], **{key: value.format(here=Path.cwd()) for key, value in place.items()})
    sh("printf 1234 | tee outside > sub/data; touch sub/empty; mkfifo sub/fifo")
    message = sh.refusal("tensorctl inspect sub/m.onnx")
    assert verdict in message
    assert "tensor 'w'" in message


def test_external_data_may_be_a_link_as_in_the_hugging_face_cache(sh):
    save_external([2], location="data", offset="1")
    sh("printf 1234 > blob; ln -s ../blob sub/data")
    assert sh("tensorctl convert sub/m.onnx --format raw") == b"23"
    assert "pipe" in sh.refusal("cat sub/m.onnx | tensorctl inspect --in-format onnx")


def test_what_onnx_cannot_hold_is_refused(sh):
    save_external([2**31 - 8], location="data")
    sh(f"truncate -s {2**31} sub/data; printf 1234 > c.raw")
    assert "2 GB" in sh.refusal("tensorctl convert sub/m.onnx -o w.pb")
    assert "complex32" in sh.refusal("tensorctl convert c.raw --in-dtype c32 --in-shape 1 -o w.pb")


def save_quantized(nodes):
    constants = {
        "q": np.int8([[1, 2], [3, 4]]),
        "s": np.float32([2, 3]),
        "t": np.float32([5, 7]),
        "z": np.int8([1, 1]),
        "bias": np.int32([1, 2]),
    }
    initializers = [from_array(array, name) for name, array in constants.items()]
    onnx.save(helper.make_model(graph_of(nodes, initializers)), "m.onnx")


@pytest.mark.parametrize(
    ("inputs", "axis", "agrees"),
    [("qs", 1, True), ("qs", -1, True), ("qs", 0, False), ("qt", 1, False), ("qsz", 1, False)],
)
def test_codes_that_two_nodes_share(sh, inputs, axis, agrees):
    first = helper.make_node("DequantizeLinear", ["q", "s"], ["a"])
    save_quantized([first, helper.make_node("DequantizeLinear", list(inputs), ["b"], axis=axis)])
    command = "tensorctl convert m.onnx --dequantize -t q -o q.npy"
    if agrees:
        sh(command)
        assert np.load("q.npy").tolist() == [[2, 6], [6, 12]]
    else:
        assert "scale it differently" in sh.refusal(command)


def test_the_bias_of_a_quantized_convolution_is_refused(sh):
    inputs = ["x", "xs", "xz", "q", "s", "z", "ys", "yz", "bias"]
    save_quantized([helper.make_node("QLinearConv", inputs, ["y"])])
    command = "tensorctl convert m.onnx --dequantize"
    assert "as a bias" in sh.refusal(f"{command} -o all.npz")
    sh(f"{command} -t q -o q.npy")
    assert np.load("q.npy").tolist() == [[0, 2], [6, 9]]


def test_minilm_from_hugging_face(sh):
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    graph = onnx.load(path).graph
    expected = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("t"):
                suffix = "" if node.op_type == "Constant" else f".{attribute.name}"
                expected[node.output[0] + suffix] = numpy_helper.to_array(attribute.t)
    assert len(expected) > 100
    check_tensors(sh, path, expected)
    assert "truncated" in sh.refusal(f"head -c 5000000 {path} > m.onnx; tensorctl inspect m.onnx")
    in_place = (
        f"cp {path} m.onnx; tensorctl convert m.onnx -t '*word_embeddings*weight' -f -o m.onnx"
    )
    assert "lose the rest" in sh.refusal(in_place)
