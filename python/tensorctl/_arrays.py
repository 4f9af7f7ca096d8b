"""Other libraries' arrays and dtypes. NumPy is imported on first use, and torch only if asked for.

A dtype that tensorctl lacks is carried as an opaque one, named for its library: "numpy:<M8[s]",
"ml_dtypes:float8_e3m4", "torch:uint3".
"""

from __future__ import annotations

import re
import sys
from typing import TYPE_CHECKING, Any

from tensorctl import _core
from tensorctl._errors import BadTypeError, Error, NoExportError
from tensorctl._jobs import finish

if TYPE_CHECKING:
    from numpy.typing import NDArray

DLPACK_CPU = 1
# Each dtype as DLPack's code, bits and lanes.
DLPACK = {
    **{f"int{bits}": (0, bits, 1) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (1, bits, 1) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": (2, bits, 1) for bits in (16, 32, 64)},
    **{f"complex{bits}": (5, bits, 1) for bits in (32, 64, 128)},
    "bfloat16": (4, 16, 1),
    "bool": (6, 8, 1),
    "float8_e4m3fn": (10, 8, 1),
    "float8_e4m3fnuz": (11, 8, 1),
    "float8_e5m2": (12, 8, 1),
    "float8_e5m2fnuz": (13, 8, 1),
    "float8_e8m0fnu": (14, 8, 1),
    "float4_e2m1fn": (17, 4, 2),  # in pairs along the last axis, as torch has it
}
FLOAT4 = "float4_e2m1fn"
NARROW = {"int2", "uint2", "int4", "uint4", FLOAT4}
TORCH_BITS = {"bits8", "bits16", "bits1x8", "bits2x4", "bits4x2"}


def refusal(tensor: _core.Tensor, cause: str) -> Error:
    if tensor.dtype.startswith(("qint", "quint")):
        cause = f"{tensor.dtype} is quantized; pass dequantize=True, or use view() for the codes"
    return NoExportError(f"tensor {tensor.name!r}: {cause}", "unsupported", tensor=tensor.name)


def dtype_name(dtype: Any) -> str:
    """The library's name for a name, a NumPy dtype or a torch dtype."""
    if isinstance(dtype, str) or type(dtype).__module__ == "torch":
        return str(dtype)
    if dtype is None:
        raise TypeError("None is no dtype")
    import numpy

    if not numpy.dtype(dtype).isnative:
        raise Error(f"{dtype} is big-endian; name the plain dtype, and give open() endian='big'")
    return str(numpy.dtype(dtype).name)


def borrow(name: str, value: Any) -> _core.Tensor:
    """A tensor that reads the value's own memory."""
    import numpy

    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        return from_torch(name, value)
    if isinstance(value, (numpy.ndarray, numpy.generic, bool, int, float, complex)):
        return from_numpy(name, numpy.asanyarray(value))
    if hasattr(value, "__dlpack__"):
        return from_dlpack(name, value)
    try:
        return from_numpy(name, numpy.asarray(memoryview(value)))
    except (TypeError, ValueError) as error:
        raise BadTypeError(
            f"tensor {name!r}: a {type(value).__name__} is no tensor; give a number, or what has "
            "__dlpack__ or the buffer protocol, such as numpy.asarray() of it",
            tensor=name,
        ) from error


def from_numpy(name: str, array: NDArray[Any]) -> _core.Tensor:
    dtype = array.dtype
    if dtype.hasobject or dtype.names or dtype.itemsize == 0 or hasattr(array, "mask"):
        raise BadTypeError(
            f"tensor {name!r}: objects, records and masks are not plain elements, and this is a "
            f"{type(array).__name__} of {dtype}; give an array for each field, or fill the mask",
            tensor=name,
        )
    if not dtype.isnative or any(stride % dtype.itemsize for stride in array.strides):
        array = array.astype(dtype.newbyteorder("="), order="C")
    if dtype.name in DLPACK or dtype.name in NARROW:
        return _core.from_buffer(name, array, dtype.name, None)
    is_ml = dtype.type.__module__ == "ml_dtypes"
    opaque = f"ml_dtypes:{dtype.name}" if is_ml else f"numpy:{array.dtype.str}"
    return _core.from_buffer(name, array, opaque, dtype.itemsize * 8)


def from_dlpack(name: str, value: Any, opaque: str | None = None) -> _core.Tensor:
    try:
        elements, element = _core.from_dlpack(value)
    except TypeError as error:
        raise BadTypeError(
            f"tensor {name!r}: this {type(value).__name__} gives no dense array on the CPU; move "
            "it there first",
            tensor=name,
        ) from error
    dtype = opaque or next((known for known, its in DLPACK.items() if its == element), None)
    if dtype is None:
        raise Error(
            f"tensor {name!r}: DLPack's code, bits and lanes {element} are no dtype of tensorctl; "
            "view it as integers, or give it as a NumPy array",
            "unsupported",
            tensor=name,
        )
    width = elements.shape[-1]
    array = elements.view(f"V{width}")[..., 0]
    if dtype == FLOAT4:
        return _core.from_buffer(name, array, "uint8", None).view(FLOAT4, None)
    return _core.from_buffer(name, array, dtype, width * 8)


def torch_obstacle(value: Any) -> str | None:
    """Why its memory is not its elements. torch exports some such tensors without a word."""
    torch = sys.modules["torch"]
    if type(value).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        return f"a {type(value).__name__} only wraps its elements; give a plain tensor of them"
    if value.is_quantized or value.is_nested or value.layout != torch.strided:
        return "it is quantized, nested or sparse; call dequantize(), unbind() or to_dense()"
    if not value.is_cpu:
        return f"it is on the device {value.device}; move it to the CPU"
    try:
        storage = value.untyped_storage()
        last = sum((n - 1) * step for n, step in zip(value.shape, value.stride(), strict=True))
        end = (value.storage_offset() + last + 1) * value.element_size()
        if value.numel() == 0 or (storage.data_ptr() != 0 and end <= storage.nbytes()):
            return None
    except (RuntimeError, ValueError):
        pass
    return "its storage was freed or never made; gather or initialise it first"


def from_torch(name: str, value: Any) -> _core.Tensor:
    if obstacle := torch_obstacle(value):
        raise BadTypeError(f"tensor {name!r}: {obstacle}", tensor=name)
    # DLPack has no word for a pending conjugation or negation.
    value = value.detach().resolve_conj().resolve_neg()
    dtype = str(value.dtype).removeprefix("torch.")
    if dtype == FLOAT4 + "_x2" or (dtype in DLPACK):
        return from_dlpack(name, value)
    integers = getattr(sys.modules["torch"], f"int{value.element_size() * 8}")
    return from_dlpack(
        name, value.view(integers), dtype if dtype in TORCH_BITS else f"torch:{dtype}"
    )


def numpy_dtype(tensor: _core.Tensor) -> Any:
    import numpy

    library, _, name = tensor.dtype.partition(":")
    if library == "numpy":
        # A file names its opaque dtypes, and must not pass its bytes off as pointers to objects.
        try:
            return numpy.dtype(name) if re.fullmatch(r"[<>|][cfmMSUV]\d+(\[\w+\])?", name) else None
        except TypeError:
            return None
    name = name if library == "ml_dtypes" else tensor.dtype
    if name in DLPACK and hasattr(numpy, name):
        return numpy.dtype(name)
    if library != "ml_dtypes" and name not in DLPACK and name not in NARROW:
        return None
    try:
        import ml_dtypes

        return numpy.dtype(getattr(ml_dtypes, name))
    except (ImportError, AttributeError, TypeError):
        raise refusal(
            tensor,
            f"NumPy holds {name} only with a recent ml_dtypes; install that, or use astype() "
            "or view()",
        ) from None


def to_numpy(tensor: _core.Tensor) -> NDArray[Any]:
    import numpy

    width = tensor.element_bytes()
    dtype = numpy_dtype(tensor)
    if dtype is None or dtype.itemsize != width:
        raise refusal(tensor, f"NumPy has no dtype {tensor.dtype}; use view('uint8') for the bytes")
    array = finish(_core.start_array(tensor))
    strides = [stride * width for stride in array.strides]
    return numpy.ndarray(tensor.shape, dtype, array.bytes(), strides=strides)


def to_dlpack(tensor: _core.Tensor) -> Any:
    """An object with __dlpack__."""
    element = DLPACK.get(tensor.dtype)
    if element is None:
        tensor.element_bytes()  # has the remedy for ggml's blocks
        raise refusal(
            tensor, f"DLPack has no dtype {tensor.dtype}; use numpy(), astype() or view()"
        )
    if tensor.dtype == FLOAT4:
        if not tensor.shape or tensor.shape[-1] % 2:
            raise refusal(tensor, f"DLPack has {FLOAT4} in pairs along the last axis; use numpy()")
        tensor = tensor.repack(None, None).view("uint8", None)
    return finish(_core.start_array(tensor)).dlpack(element)


def to_torch(tensor: _core.Tensor) -> Any:
    try:
        import torch
    except ImportError:
        raise refusal(tensor, "torch is not installed; install it, or use numpy()") from None

    dtype = getattr(torch, tensor.dtype.removeprefix("torch:"), None)
    is_opaque = tensor.dtype in TORCH_BITS or tensor.dtype.startswith("torch:")
    if is_opaque and isinstance(dtype, torch.dtype) and dtype.itemsize == tensor.element_bytes():
        array = finish(_core.start_array(tensor))
        return torch.from_dlpack(array.dlpack(DLPACK[f"int{dtype.itemsize * 8}"])).view(dtype)
    return torch.from_dlpack(to_dlpack(tensor))
