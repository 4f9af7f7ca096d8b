"""eval against NumPy's values and torch's dtypes."""

import operator
import random
import shlex
from dataclasses import dataclass

import numpy as np
import pytest
import safetensors.torch
import torch

DTYPES = ["float32", "float64", "bfloat16", "float16", "int8", "uint8", "int32", "int64", "bool"]
ARITHMETIC = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
}
COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
BITS = {"&": operator.and_, "|": operator.or_, "^": operator.xor}


@dataclass
class Value:
    """`array` is what is computed, in 64-bit integers or wide floats; `dtype` is torch's answer."""

    text: str
    array: object
    dtype: torch.dtype | None  # None for a typed number

    @property
    def stand_in(self):
        if self.dtype is None:
            return type(self.array)(1)
        return torch.ones([1] * np.ndim(self.array), dtype=self.dtype)

    @property
    def kind(self):
        return np.asarray(self.array).dtype.kind


class UnsuitableError(Exception):
    """The draw is one that NumPy, torch or the manual refuses."""


def need(condition):
    if not condition:
        raise UnsuitableError


def widened(tensor):
    if tensor.dtype in (torch.bool, torch.float64):
        return tensor.numpy()
    return (tensor.float() if tensor.is_floating_point() else tensor.long()).numpy()


def in_common(*values, floats=False):
    need(any(value.dtype for value in values))
    if any(value.dtype and np.asarray(value.array).dtype == np.float64 for value in values):
        lane = np.float64
    elif floats or any(value.kind == "f" for value in values):
        lane = np.float32
    else:
        lane = bool if all(value.kind == "b" for value in values) else np.int64
    return [np.asarray(value.array).astype(lane) for value in values]


class Generator:
    def __init__(self, rng, operands):
        self.rng, self.operands = rng, operands

    def draw(self, depth):
        while True:
            steps = [self.binary] * 4 + [self.unary, self.where, self.moved, self.folded, self.cast]
            try:
                with np.errstate(all="ignore"):
                    return self.rng.choice(steps)(depth - 1) if depth else self.operand()
            except (UnsuitableError, ValueError, IndexError):
                continue

    def operand(self):
        name, tensor = self.rng.choice(list(self.operands.items()))
        return Value(name, widened(tensor), tensor.dtype)

    def any(self, depth):
        if self.rng.random() < 0.25:
            number = self.rng.choice([2, 3, -7, 0.1, -2.5, 1e-3])
            return Value(f"({number})", number, None)
        return self.draw(self.rng.randint(0, depth))

    def binary(self, depth):
        a, b = self.any(depth), self.any(depth)
        sign, function = self.rng.choice(list((ARITHMETIC | COMPARISONS | BITS).items()))
        x, y = in_common(a, b, floats=sign == "/")
        need(sign not in BITS or x.dtype.kind != "f")
        need(sign not in ("-", "//", "%") or "b" not in (a.kind, b.kind))
        need(sign not in ("//", "%") or x.dtype.kind == "f" or y.all())
        dtype = function(a.stand_in, b.stand_in).dtype
        return Value(f"({a.text} {sign} {b.text})", function(x, y), dtype)

    def unary(self, depth):
        a = self.draw(depth)
        need(a.kind != "b")
        name = self.rng.choice(["abs", "sign", "sqrt", "floor", "ceil", "round", "isnan", "isinf"])
        (x,) = in_common(a, floats=name == "sqrt")
        dtype = getattr(torch, name)(a.stand_in).dtype
        return Value(f"{name}({a.text})", getattr(np, name)(x), dtype)

    def where(self, depth):
        condition, a, b = self.draw(depth), self.any(depth), self.any(depth)
        array = np.where(condition.array, *in_common(a, b))
        dtype = torch.result_type(a.stand_in, b.stand_in)
        return Value(f"where({condition.text}, {a.text}, {b.text})", array, dtype)

    def moved(self, depth):
        a = self.draw(depth)
        form = self.rng.choice(
            [
                "{}.T",
                "{}[..., ::-1]",
                "{}[0]",
                "{}[None, -1:]",
                "{}[..., 1::2]",
                "{}[[0, -1, 0]]",
                "{}[0, :, [[0], [-1]]]",
                "{}[..., [0], None]",
                "flip({}, axis=0)",
                "reshape({}, -1)",
                "pad({}, [1, 2])",
            ]
        )
        need(np.ndim(a.array) > 0 and np.size(a.array) > 0)
        # The forms are the constants above, which are also NumPy.
        array = eval(form.format("x"), {**vars(np), "x": a.array})
        return Value(form.format(a.text), array, a.dtype)

    def folded(self, depth):
        name = self.rng.choice(["sum", "mean", "min", "max", "argmin", "argmax", "any", "all"])
        # The operands are eighths, whose sums are exact in any order.
        a = self.operand() if name in ("sum", "mean") else self.draw(depth)
        axis = self.rng.choice([None, 0, -1, *([] if "arg" in name else [(0, 2)])])
        need(np.ndim(a.array) > 0 and np.size(a.array) > 0)
        keepdims = self.rng.random() < 0.5
        x, dtype = a.array, a.dtype
        if name == "mean" or (name == "sum" and a.kind == "f"):
            lane = in_common(a, floats=True)[0].dtype
            array = getattr(np, name)(x, axis, np.float64, keepdims=keepdims).astype(lane)
            dtype = dtype if a.kind == "f" else torch.float32
        else:
            array = getattr(np, name)(x, axis, keepdims=keepdims)
            if name not in ("min", "max"):
                dtype = torch.bool if name in ("any", "all") else torch.int64
        return Value(f"{name}({a.text}, axis={axis}, keepdims={keepdims})", array, dtype)

    def cast(self, depth):
        a = self.draw(depth)
        name = self.rng.choice(["float32", "bfloat16", "bool", "int8"])
        need(name != "int8" or a.kind != "f")
        need(name != "bfloat16" or np.asarray(a.array).dtype == np.float32)
        tensor = torch.tensor(np.array(a.array)).to(getattr(torch, name))
        return Value(f"{name}({a.text})", widened(tensor), tensor.dtype)


def only_tensor(data):
    (tensor,) = safetensors.torch.load(data).values()
    return tensor


@pytest.mark.parametrize("seed", range(30))
def test_random_expressions(sh, seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    shape = [rng.randint(2, 5), rng.randint(2, 7), rng.choice([3, 67, 1500])]
    shapes = {"a": shape, "b": shape, "c": rng.choice([shape[1:], [shape[1], 1], []])}
    operands = {}
    for name, extents in shapes.items():
        dtype = getattr(torch, rng.choice(DTYPES))
        values = torch.randint(0 if dtype == torch.uint8 else -20, 20, extents)
        operands[name] = (values / 8 if dtype.is_floating_point else values).to(dtype)
        safetensors.torch.save_file({"t": operands[name]}, f"{name}.safetensors")
    sh(f"tensorctl repack b.safetensors --to {rng.choice(['cba', 'acb', 'aBc4b'])} -o b.tensor")
    sh("tensorctl convert -z c.safetensors -o c.tensor")
    paths = {"a": rng.choice(["-", "a.safetensors"]), "b": "b.tensor", "c": "c.tensor"}
    for _ in range(25):
        value = Generator(rng, operands).draw(3)
        used = set(value.text.translate(str.maketrans("()[],.", "      ")).split()) & set(paths)
        line = (
            f"tensorctl eval '{value.text}' --overflow allow --format safetensors "
            + " ".join(f"{name}={paths[name]}" for name in sorted(used))
            + " < <(cat a.safetensors)"
        )
        expected = torch.tensor(np.array(value.array))
        if expected.dtype == torch.float64 and value.dtype in (torch.bfloat16, torch.float16):
            continue  # torch would round twice
        torch.testing.assert_close(
            only_tensor(sh(line)),
            expected.to(value.dtype),
            rtol=0,
            atol=0,
            equal_nan=True,
            msg=lambda fault, line=line: f"{line}\n{fault}",
        )


def evaluate(sh, expression, **operands):
    for name, array in operands.items():
        np.save(f"{name}.npy", array)
    named = " ".join(f"{name}={name}.npy" for name in operands)
    sh(f"tensorctl eval {shlex.quote(expression)} {named} -f -o out.npy")
    return np.load("out.npy")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["exp", "log", "tanh", "sigmoid", "sin", "cos", "power"])
def test_functions_are_within_four_units(sh, name, dtype):
    rng = np.random.default_rng(1)
    x = (rng.standard_normal(50_000) * 10.0 ** rng.uniform(-6, 2, 50_000)).astype(dtype)
    x = np.abs(x) if name in ("log", "power") else x
    wide = x.astype(np.longdouble)
    others = {"sigmoid": lambda v: 1 / (1 + np.exp(-v)), "power": lambda v: v**1.75}
    with np.errstate(over="ignore"):
        expected = (others[name] if name in others else getattr(np, name))(wide).astype(dtype)
    actual = evaluate(sh, "x ** 1.75" if name == "power" else f"{name}(x)", x=x)
    np.testing.assert_array_max_ulp(actual, expected, 4)


@pytest.mark.parametrize("shape", [(3, 200_001), (200_001, 3), (70, 61, 130), (2, 5, 140_000)])
def test_reductions_across_blocks(sh, shape):
    x = np.random.default_rng(2).integers(-999, 999, shape).astype(np.float32)
    wide = x.astype(np.float64)
    for axis in [None, *range(len(shape))]:
        for name in ["sum", "mean", "std", "max", "argmin"]:
            expected = getattr(np, name)(wide, axis=axis)
            actual = evaluate(sh, f"{name}(x, axis={axis})", x=x)
            np.testing.assert_allclose(actual, expected, rtol=1e-7)
    norms = evaluate(sh, "norm(x, axis=-1)", x=x)
    np.testing.assert_allclose(norms, np.linalg.norm(wide, axis=-1), rtol=1e-7)
    for axis in [0, -1]:
        k = min(shape[axis], 50)
        order = np.argsort(-x, axis=axis, kind="stable").take(range(k), axis)
        np.testing.assert_array_equal(evaluate(sh, f"argtopk(x, {k}, axis={axis})", x=x), order)
        best = evaluate(sh, f"topk(x, {k}, axis={axis})", x=x)
        np.testing.assert_array_equal(best, np.take_along_axis(x, order, axis))
        expected = torch.tensor(wide / 128).softmax(axis)
        actual = evaluate(sh, f"softmax(x / 128, axis={axis})", x=x)
        np.testing.assert_allclose(actual, expected, rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_matrix_products(sh, dtype):
    rng = np.random.default_rng(3)
    for left, right in [
        ((37, 300), (300, 45)),
        ((401, 3), (3, 1001)),
        ((2, 2), (2, 150_000)),
        ((5, 7), (7,)),
        ((7,), (7, 5)),
        ((7,), (7,)),
        ((3, 0), (0, 2)),
        ((0, 3), (3, 2)),
    ]:
        a, b = (rng.integers(-9, 9, shape).astype(dtype) for shape in (left, right))
        np.testing.assert_array_equal(evaluate(sh, "a @ b", a=a, b=b), a @ b, strict=True)


def test_integers_follow_python(sh):
    a = np.array([-(2**62), -7, -1, 0, 1, 7, 2**62])[:, None]
    b = np.array([-3, -1, 1, 2, 5])
    for text in [
        "a // b",
        "a % b",
        "a >> abs(b)",
        "a % 9 << abs(b)",
        "(a % 9 - 4) ** abs(b)",
        "~a",
    ]:
        expected = eval(text, {"a": a.astype(object), "b": b.astype(object)})
        used = {"a": a, "b": b} if "b" in text else {"a": a}
        assert evaluate(sh, text, **used).tolist() == expected.tolist()
    assert evaluate(sh, "~x", x=np.uint8([0, 200])).tolist() == [255, 55]


def test_precedence_is_pythons(sh):
    for text in [
        "-2 ** 2",
        "2 ** 3 ** 2",
        "2.0 ** -1 * 3",
        "1 + 2 * 3 - 4 // 3 % 2",
        "1 << 2 + 1 & 12 | 3 ^ 1",
        "7 - 2 - 1 == 4 & 5",
        "~5 * -0x1f + 1_000",
        "1e+2 / .5 / 4.",
    ]:
        assert evaluate(sh, text) == eval(text), text


def test_random_numbers(sh):
    uniform, normal = evaluate(sh, "rand(1000, 1000)"), evaluate(sh, "randn(1000, 1000)")
    assert uniform.min() >= 0
    assert uniform.max() < 1
    shares = np.linspace(0.01, 0.99, 50)
    np.testing.assert_allclose(np.quantile(uniform, shares), shares, atol=2e-3)
    expected = torch.distributions.Normal(0, 1).icdf(torch.tensor(shares))
    np.testing.assert_allclose(np.quantile(normal, shares), expected, atol=1.5e-2)
    assert abs(np.corrcoef(normal[:, 1:].ravel(), normal[:, :-1].ravel())[0, 1]) < 5e-3
    assert evaluate(sh, "randn(100000) - randn(100000)").std() == pytest.approx(2**0.5, abs=0.02)
