"""print and plot against NumPy, ml_dtypes and gguf, with the PNGs decoded by Pillow."""

import io
import sys

import gguf
import ml_dtypes
import numpy as np
import pytest
from conftest import DECODED_GGML_TYPES
from PIL import Image

SHAPES = [(), (0,), (1,), (70,), (3, 0, 2), (5, 90), (2, 3, 4, 5), (7, 8, 9, 10), (2, 700), (9000,)]
NAN, PLUS, MINUS = (255, 0, 255), (255, 0, 0), (215, 215, 255)


def text(sh, command):
    return sh(command).decode().removesuffix("\n")


def words(printed):
    return printed.replace("[", " ").replace("]", " ").replace("...", " ").split()


def edges_of(x, edge):
    for axis, extent in enumerate(x.shape):
        if extent > 2 * edge:
            x = x.take([*range(edge), *range(-edge, 0)], axis)
    return x


def picture(sh, command):
    return np.asarray(Image.open(io.BytesIO(sh(f"{command} -o -"))).convert("RGB"))


def map_of(pixels):
    """What the axes enclose: the first long runs of the frame's colour give its corners."""
    frame = (pixels == (84, 88, 100)).all(axis=2)
    top, bottom = np.flatnonzero(frame.sum(axis=1) >= frame.sum(axis=1).max() * 0.9)[[0, -1]]
    left, right = np.flatnonzero(frame[top:bottom].all(axis=0))[:2]
    return pixels[top + 1 : bottom, left + 1 : right]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", ["int8", "uint64", "int32"])
def test_integers_print_exactly_as_numpy_prints_them(sh, dtype, shape):
    info = np.iinfo(dtype)
    x = np.random.default_rng(1).integers(info.min, info.max, shape, dtype)
    np.save("x.npy", x)
    assert text(sh, "tensorctl print x.npy") == np.array2string(x, threshold=sys.maxsize)
    for source in ["x.npy", "<(cat x.npy)", "<(tensorctl convert x.npy -z)"]:
        assert text(sh, f"tensorctl print {source} --elide") == np.array2string(x)
    expected = np.array2string(x, threshold=0, edgeitems=2, max_line_width=30)
    assert text(sh, "tensorctl print x.npy --edge 2 --width 30") == expected


def test_floats_are_aligned_as_in_numpy(sh):
    x = np.random.default_rng(2).integers(-4000, 4000, (3, 4, 30)) / 8 + 1 / 16
    x[0, 1, 2:5] = [np.nan, -np.inf, 0.5]
    np.save("x.npy", x)
    with np.printoptions(suppress=True):
        assert text(sh, "tensorctl print x.npy") == np.array2string(x)


@pytest.mark.parametrize(
    "name", ["float64", "float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "int64"]
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_random_bits_read_back_exactly(sh, name):
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    x = np.frombuffer(np.random.default_rng(3).bytes(300_000 * dtype.itemsize), dtype)
    x.tofile("x.raw")
    command = f"tensorctl print x.raw --in-dtype {name} --in-shape 3,-1"
    printed = text(sh, command)
    assert max(map(len, printed.splitlines())) <= 75
    parse = int if name == "int64" else float
    for values in [words(printed), sum(sh.json(f"{command} --json")[0]["values"], [])]:
        back = np.array([parse(value) for value in values]).astype(dtype)
        assert back[x == x].tobytes() == x[x == x].tobytes()
        assert np.array_equal(back != back, x != x)


def test_complex_values_print_and_plot(sh):
    x = np.array([[3 + 4j, -1e-7 - 2e20j], [complex(np.inf, np.nan), -5j]])
    np.save("x.npy", x)
    back = [complex(word) for word in words(text(sh, "tensorctl print x.npy"))]
    np.testing.assert_array_equal(back, x.ravel())
    assert sh.json("tensorctl plot x.npy --json")[0]["values"] == [[5, 2e20], ["nan", 5]]


@pytest.mark.parametrize("dtype", ["int4", "int16"])
@pytest.mark.parametrize("layout", ["abcd", "dcba", "nhwc", "nChw8c", "OIhw16i16o", "int8-4h4w"])
def test_edges_of_every_layout(sh, layout, dtype):
    x = np.random.default_rng(4).integers(-8, 8, (9, 19, 7, 11))
    np.save("x.npy", x)
    sh(f"tensorctl repack x.npy --to {layout} --dtype {dtype} -o x.tensor")
    for index, part in [(":", x), ("1:,::-2,None,3", x[1:, ::-2, None, 3])]:
        expected = np.array2string(part, threshold=0)
        assert text(sh, f"tensorctl print x.tensor --slice {index} --edge 3") == expected


@pytest.mark.parametrize("kind", DECODED_GGML_TYPES)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_ggml_blocks(sh, kind):
    kind = gguf.GGMLQuantizationType[kind]
    shape = gguf.quant_shape_to_byte_shape((40, 256), kind)
    blocks = np.random.default_rng(5).integers(0, 256, shape, "uint8")
    blocks.tofile("x.raw")
    x = gguf.dequantize(blocks, kind)
    raw = f"x.raw --in-dtype {kind.name} --in-shape 40,256"
    cases = {"": x, "--elide": edges_of(x, 3), "--slice 3:9,30:37": x[3:9, 30:37]}
    for flags, expected in cases.items():
        printed = words(text(sh, f"tensorctl print {raw} {flags}"))
        np.testing.assert_array_equal(np.array(printed, "float32"), expected.ravel())
    [plot] = sh.json(f"tensorctl plot {raw} --size 300x300 --json")
    assert plot["dtype"] == kind.name.lower()
    np.testing.assert_array_equal(np.array(plot["values"], float), x)


@pytest.mark.parametrize("shape", [(1003, 517), (3, 200_001), (150_001, 3), (1, 300_007)])
@pytest.mark.parametrize("order", ["C", "F"])
def test_cells_are_reduced_as_numpy_reduces_them(sh, shape, order):
    x = np.random.default_rng(6).standard_normal(shape).astype("float32", order=order)
    np.save("x.npy", x)
    functions = {"mean": np.mean, "min": np.min, "max": np.max, "absmax": lambda a: abs(a).max()}
    for name, function in functions.items():
        [plot] = sh.json(f"tensorctl plot x.npy --json --reduce {name}")
        down, across = plot["cell"]
        expected = [
            [
                function(x[i : i + down, j : j + across].astype(float))
                for j in range(0, shape[1], across)
            ]
            for i in range(0, shape[0], down)
        ]
        np.testing.assert_allclose(plot["values"], expected, rtol=0, atol=1e-13)
        assert (plot["min"], plot["max"]) == (float(x.min()), float(x.max()))


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_a_special_value_spoils_only_its_own_cell(sh, dtype):
    x = np.random.default_rng(8).standard_normal((700, 1001)).astype(dtype)
    x[0, 0], x[333, 517], x[699, 1000] = np.inf, np.nan, -np.inf
    np.save("x.npy", x)
    [plot] = sh.json("tensorctl plot x.npy --json --reduce max")
    down, across = plot["cell"]
    expected = [
        [x[i : i + down, j : j + across] for j in range(0, 1001, across)]
        for i in range(0, 700, down)
    ]
    for found_row, row in zip(plot["values"], expected, strict=True):
        for found, cell in zip(found_row, row, strict=True):
            assert found == float(cell.max()) or not np.isfinite(cell).all()
    assert (plot["nan"], plot["posinf"], plot["neginf"]) == (1, 1, 1)
    assert plot["min"] == float(x[np.isfinite(x)].min())


@pytest.mark.parametrize("span", [(0, 1), (-0.3, 0.7), (1e15, 1e15 + 50), (-1e308, 1e308)])
def test_values_beside_the_edges_of_bins(sh, span):
    flags = f"--hist --json --bins 30 --range {span[0]!r},{span[1]!r}"
    np.save("x.npy", np.array(span, float))
    edges = np.array(sh.json(f"tensorctl plot x.npy {flags}")[0]["edges"], float)
    x = np.concatenate([np.nextafter(edges, -np.inf), edges, np.nextafter(edges, np.inf)])
    np.save("x.npy", x)
    [plot] = sh.json(f"tensorctl plot x.npy {flags}")
    assert plot["counts"] == np.histogram(x, edges)[0].tolist()
    assert (plot["below"], plot["above"]) == (1, 1)


@pytest.mark.parametrize("dtype", ["float16", "float64", "int16"])
@pytest.mark.parametrize("flags", ["", "--bins 1000", "--bins 10 --range -50,50"])
def test_histograms_count_as_numpy_does(sh, dtype, flags):
    x = (np.random.default_rng(7).standard_normal((5, 300, 400)) * 100).astype(dtype)
    if x.dtype.kind == "f":
        x[0, 0, :3] = [np.nan, np.inf, np.inf]
    np.save("x.npy", x)
    finite = x[np.isfinite(x)].astype(float)
    [plot] = sh.json(f"cat x.npy | tensorctl plot --hist --json {flags}")
    assert plot["counts"] == np.histogram(finite, plot["edges"])[0].tolist()
    assert plot["below"] + sum(plot["counts"]) + plot["above"] == finite.size
    assert (plot["nan"], plot["posinf"]) == (np.isnan(x).sum(), np.isposinf(x).sum())
    if flags:
        span = (-50, 50) if "--range" in flags else None
        edges = np.histogram_bin_edges(finite, int(flags.split()[1]), span)
        np.testing.assert_allclose(plot["edges"], edges, rtol=0, atol=1e-10)


def test_a_png_is_lighter_where_values_are_higher(sh):
    x = np.random.default_rng(8).permutation(48).reshape(6, 8)
    np.save("x.npy", x)
    pixels = map_of(picture(sh, "tensorctl plot x.npy"))
    assert pixels.shape == (480, 640, 3)
    lightness = pixels[40::80, 40::80] @ [0.299, 0.587, 0.114]
    assert np.array_equal(lightness.argsort(axis=None), x.argsort(axis=None))


def test_a_png_marks_lone_specials_in_their_places(sh):
    x = np.random.default_rng(9).standard_normal((2000, 2000)).astype("float32")
    places = {NAN: (300, 1700), PLUS: (1500, 100), MINUS: (1000, 1000)}
    for place, value in zip(places.values(), [np.nan, np.inf, -np.inf], strict=True):
        x[place] = value
    np.save("x.npy", x)
    pixels = map_of(picture(sh, "tensorctl plot x.npy --size 500x500"))
    for colour, place in places.items():
        marked = np.argwhere((pixels == colour).all(axis=2))
        assert len(marked) >= 25
        assert tuple(marked.mean(axis=0) * 4) == place
