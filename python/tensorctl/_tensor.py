"""The lazy tensor."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal

from tensorctl import _arrays, _core
from tensorctl._errors import BadIndexError, BadTypeError, Error, checks_types
from tensorctl._jobs import finish

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from tensorctl._model import Model

CoreTensor = _core.Tensor  # within the class, _core is its attribute
# A call that makes a tensor again, which is what a pickle holds.
Recipe = tuple[Callable[..., "Tensor"], tuple[Any, ...]]

# Each pending step takes room on a stack when the tensor is read or pickled.
MOST_STEPS = 100
INT64_MAX = 2**63 - 1


class Tensor:
    """A name, a dtype, a shape, a layout and a device, and a way to get the elements.

    Slices, astype(), repack() and view() give new tensors and read nothing. The work is done, in
    one pass, by numpy(), torch(), from_dlpack() or save(). Tensors never change.
    """

    __module__ = "tensorctl"
    __slots__ = ("__weakref__", "_core", "_model", "_recipe", "_steps", "_stored_name")
    _core: CoreTensor
    _recipe: Recipe | None  # None if only the bytes can stand for it
    _steps: int
    _model: Model | None  # that it came from
    _stored_name: str | None  # in that model, for as long as the elements mean what they did there

    def __init__(self) -> None:
        raise BadTypeError("get a Tensor from tensorctl.open() or tensorctl.tensor()")

    @property
    def name(self) -> str:
        """Its name in the model, which a transform keeps."""
        return self._core.name

    @property
    def dtype(self) -> str:
        """The canonical name, such as "bfloat16"."""
        return self._core.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        """The logical extents, which are the same in every layout."""
        return tuple(self._core.shape)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def layout(self) -> str:
        """The tag of the order in memory, such as "ab", "acdb" or "aBcd8b"."""
        return self._core.layout

    @property
    def device(self) -> str:
        """Where the file says that it belongs, such as "cuda:0". Arrays are always on the CPU."""
        return self._core.device

    @property
    def nbytes(self) -> int:
        """Its size when stored, with any padding of the layout."""
        return self._core.nbytes

    def __repr__(self) -> str:
        return (
            f"<tensorctl.Tensor {self.name!r} {self.dtype} {list(self.shape)}, "
            f"layout {self.layout or '-'}, {self.device}, {_core.human_bytes(self.nbytes)}>"
        )

    def __len__(self) -> int:
        if not self.shape:
            raise BadTypeError(f"tensor {self.name!r}: a scalar has no length", tensor=self.name)
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[index] for index in range(len(self)))

    def __bool__(self) -> bool:
        raise BadTypeError(
            f"tensor {self.name!r}: a lazy tensor is neither true nor false; test numpy() of it",
            tensor=self.name,
        )

    def __eq__(self, other: object) -> bool:
        is_values = isinstance(other, int | float | complex) or hasattr(other, "__array__")
        if other is self or not is_values:
            return other is self
        raise BadTypeError(
            f"tensor {self.name!r}: a lazy tensor is not compared; use numpy() of it, or eval()",
            tensor=self.name,
        )

    __hash__ = object.__hash__

    @checks_types
    def __float__(self) -> float:
        return float(self._only_value())

    @checks_types
    def __int__(self) -> int:
        return int(self._only_value())

    def __getitem__(self, index: Any) -> Tensor:
        """A row-major slice by integers, ranges, None and ..., as in NumPy."""
        return self._slice(",".join(map(term_text, index if isinstance(index, tuple) else [index])))

    @checks_types
    def astype(
        self, dtype: Any, overflow: Literal["error", "saturate", "allow"] = "error"
    ) -> Tensor:
        """The values in another dtype, rounded once. The layout stays.

        `dtype` is a name, or a dtype of NumPy or torch. `overflow` says what becomes of a value
        that it cannot hold. Quantized codes and scales are refused: open the model with
        dequantize=True, or call view() first to take them for plain numbers.
        """
        name = _arrays.dtype_name(dtype)
        core = self._core.cast(name, choice(_core.Overflow, "overflow", overflow))
        if self._model is not None and self._stored_name is not None and core.dtype != self.dtype:
            self._model._require_plain(self._stored_name, "cast")
        return self._then(core, (Tensor.astype, (self, name, overflow)))

    @checks_types
    def repack(self, layout: str | None = None, permute: Sequence[int] | None = None) -> Tensor:
        """The same values in another layout, such as "nhwc" or "nChw8c"; row-major by default.

        The shape stays, unless `permute` first reorders the axes as numpy.transpose does.
        """
        permute = None if permute is None else list(map(operator.index, permute))
        core = self._core.repack(layout, permute)
        return self._then(core, (Tensor.repack, (self, layout, permute)))

    @checks_types
    def view(self, dtype: Any = None, shape: Sequence[int] | None = None) -> Tensor:
        """The same bytes under another label.

        A dtype of another width rescales the last axis of the array as it lies in memory, and
        `shape`, in which one extent may be -1, reshapes that array.
        """
        name = None if dtype is None else _arrays.dtype_name(dtype)
        shape = None if shape is None else list(map(operator.index, shape))
        result = self._then(self._core.view(name, shape), (Tensor.view, (self, name, shape)))
        result._stored_name = None
        return result

    def numpy(self) -> NDArray[Any]:
        """The values, as an array of the caller's own: writing to it changes nothing else.

        A tensor that a local file has as it is comes mapped, without a copy. The strides follow
        the layout, unless that is blocked. bfloat16, float8 and narrower dtypes need ml_dtypes.
        """
        return _arrays.to_numpy(self._core)

    def torch(self) -> Any:
        """As numpy(), for a torch.Tensor on the CPU."""
        return _arrays.to_torch(self._core)

    def tobytes(self) -> bytes:
        """The bytes as they would be stored: little-endian, packed, and in the layout."""
        return finish(self._core.start_bytes())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return self.numpy() if dtype is None else self.numpy().astype(dtype, copy=False)

    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> Any:
        # Each export is the taker's alone, so it serves as a copy as well as it serves as none.
        return _arrays.to_dlpack(self._core).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_arrays.DLPACK_CPU, 0)

    def __reduce__(self) -> Recipe:
        return self._recipe or (from_bytes, (self._core.label, self.tobytes()))

    def __copy__(self) -> Tensor:
        return self

    def __deepcopy__(self, memo: Any) -> Tensor:
        return self

    def _only_value(self) -> Any:
        if any(extent != 1 for extent in self.shape):
            raise TypeError(f"the shape {list(self.shape)} is not of one element")
        return self.numpy().item()

    def _slice(self, terms: str) -> Tensor:
        try:
            core = self._core.slice(terms)
        except Error as error:
            if error.kind != "usage":
                raise
            raise BadIndexError(str(error), error.kind, error.file, error.tensor) from None
        return self._then(core, (Tensor._slice, (self, terms)))

    def _then(self, core: CoreTensor, recipe: Recipe) -> Tensor:
        return wrap(core, recipe, self._steps + 1, self._model, self._stored_name)


def wrap(
    core: _core.Tensor,
    recipe: Recipe | None = None,
    steps: int = 0,
    model: Model | None = None,
    stored_name: str | None = None,
) -> Tensor:
    if steps > MOST_STEPS:
        raise Error(
            f"tensor {core.name!r}: more than {MOST_STEPS} steps are pending; compute those so "
            "far with tensorctl.tensor(t.numpy())",
            "limit",
            tensor=core.name,
        )
    result = object.__new__(Tensor)
    result._core, result._recipe, result._steps = core, recipe, steps
    result._model, result._stored_name = model, stored_name
    return result


def from_bytes(label: _core.Label, data: bytes) -> Tensor:
    return wrap(_core.labelled(label, data))


def core_of(value: Any, name: str = "tensor") -> _core.Tensor:
    """For work that ends within the call, since an array is read where it lies."""
    return value._core if isinstance(value, Tensor) else _arrays.borrow(name, value)


@checks_types
def tensor(value: Any, name: str = "tensor") -> Tensor:
    """A tensor with a copy of a number, or of whatever has __dlpack__ or the buffer protocol.

    A Tensor is returned as it is.
    """
    if isinstance(value, Tensor):
        return value
    # The result is lazy, and its owner could change or free the array before it is read.
    return wrap(finish(_core.start_array(core_of(value, name))).tensor(name))


def choice(options: Any, keyword: str, given: str) -> Any:
    if given not in options.__members__:
        raise Error(f"{keyword}= is one of {', '.join(map(repr, options.__members__))}")
    return options[given]


def term_text(term: Any) -> str:
    if term is None or term is Ellipsis:
        return "None" if term is None else "..."
    if isinstance(term, slice):
        parts = (term.start, term.stop, term.step)
        return ":".join("" if part is None else integer_text(part) for part in parts)
    return integer_text(term)


def integer_text(number: Any) -> str:
    # NumPy takes True for a mask, and torch would pass a list of one index off as an integer.
    is_mask = "bool" in str(getattr(number, "dtype", type(number)))
    if not is_mask and getattr(number, "ndim", 0) == 0:
        with contextlib.suppress(TypeError):
            return str(max(-INT64_MAX, min(operator.index(number), INT64_MAX)))
    raise BadIndexError(
        f"a {type(number).__name__} cannot index a lazy tensor; use integers, ranges, None and "
        "..., or index numpy() of it"
    )
