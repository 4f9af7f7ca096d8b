"""Opening and saving models."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, TypeVar, overload

from tensorctl import _arrays, _core
from tensorctl._errors import BadTypeError, Error, NoSuchTensorError, checks_types
from tensorctl._jobs import finish
from tensorctl._tensor import Tensor, choice, core_of, wrap

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]
# The arguments of _core.start_open(), as pairs so that they can be a key.
Request = tuple[tuple[str, Any], ...]
Default = TypeVar("Default")


class Model(Mapping[str, Tensor]):
    """The tensors of a file, a folder or a URL, by name and in order. Only headers have been read.

    It holds no file open, and so needs no closing, though `with` takes it.
    """

    __module__ = "tensorctl"
    _core: _core.Model
    _places: dict[str, int]
    _request: Request
    _stamp: int | None  # of its files as they were; None if they cannot be opened again
    _token: bytes  # tells this open from any other

    def __init__(self) -> None:
        raise BadTypeError("get a Model from tensorctl.open()")

    @property
    def path(self) -> str:
        """The absolute path, or the URL without its secrets."""
        return os.fsdecode(_core.public_name(dict(self._request)["path"]))

    @property
    def metadata(self) -> dict[str, Any]:
        """The files' own keys: strings, and numbers and lists where the format has those."""
        import json

        def text(stored: bytes) -> str:
            return stored.decode(errors="backslashreplace")

        return {
            text(key): json.loads(text(value)) if is_json else text(value)
            for key, value, is_json in self._core.metadata()
        }

    def __getitem__(self, name: str) -> Tensor:
        if name not in self:
            near = _core.nearest_word(ascii(name)[1:-1], list(self))
            advice = f"did you mean {near!r}?" if near else "keys() lists the names"
            raise NoSuchTensorError(f"{self.path}: no tensor is named {name!r}; {advice}")
        core = self._core.tensor(self._places[name])
        recipe = (same_tensor, (self, core.label)) if self._stamp is not None else None
        return wrap(core, recipe, model=self, stored_name=name)

    @overload
    def get(self, key: str) -> Tensor | None: ...

    @overload
    def get(self, key: str, default: Tensor | Default) -> Tensor | Default: ...

    # Mapping would have the error's advice worked out, from all the names, only to drop it.
    def get(self, key: str, default: object = None) -> object:
        """The tensor of that name, or else `default`."""
        if key not in self:
            return default
        return self[key]

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    # Mapping would compare tensors, which are made anew at each look-up.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and other._token == self._token

    def __hash__(self) -> int:
        return hash(self._token)

    def __repr__(self) -> str:
        size = _core.human_bytes(sum(tensor.nbytes for tensor in self.values()))
        return f"<tensorctl.Model {self.path!r}, {_core.counted(len(self), 'tensor')}, {size}>"

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def __reduce__(self) -> tuple[Any, ...]:
        if self._stamp is None:
            raise Error(f"{self.path}: a pipe cannot be opened again; pickle dict() of the model")
        return (reopen, (self._request, self._stamp, self._token))

    def _require_plain(self, name: str, job: str) -> None:
        self._core.require_plain(self._places[name], job)


def files_behind(paths: list[bytes], reads_configs: bool) -> set[bytes]:
    """Those that the tensors of these files, or distributed checkpoints' folders, depend on."""
    folders = set(filter(os.path.isdir, paths))
    files = set(paths) - folders
    for parent in {os.path.dirname(file) for file in files if reads_configs}:
        configs = (name for name in os.listdir(parent) if name.endswith(b"config.json"))
        files.update(os.path.join(parent, name) for name in configs)
    for folder in folders:
        files.update(os.path.join(top, name) for top, _, names in os.walk(folder) for name in names)
    return files


def stamp_of(paths: list[bytes], reads_configs: bool) -> int | None:
    local = [path for path in paths if not _core.is_remote(path)]
    if b"-" in local or not all(os.path.isfile(path) or os.path.isdir(path) for path in local):
        return None
    seen = map(os.stat, filter(os.path.isfile, sorted(files_behind(local, reads_configs))))
    # A hash of integers is the same in every process.
    return hash(tuple((status.st_size, status.st_mtime_ns) for status in seen))


def read(request: Request, token: bytes) -> Model:
    model = object.__new__(Model)
    model._core = finish(_core.start_open(**dict(request)))
    model._places = {name: place for place, name in enumerate(model._core.names())}
    model._request, model._token = request, token
    model._stamp = stamp_of(model._core.files(), bool(dict(request)["dequantize"]))
    return model


def changed(model: Model) -> Error:
    return Error(
        f"{model.path}: this is no longer the model that was opened; open it again, and for a "
        "pickle do so in each worker that has a copy of its own",
        "io",
        model.path,
    )


def read_unchanged(request: Request, stamp: int, token: bytes) -> Model:
    # Whoever opened it first has had the note about codes.
    options = dict(request)
    options["dequantize"] = bool(options["dequantize"])
    model = read(tuple(options.items()), token)
    if model._stamp != stamp:
        raise changed(model)
    return model


# A worker gets many tensors of one model, and should read its headers once.
@functools.lru_cache(maxsize=8)
def reopen(request: Request, stamp: int, token: bytes) -> Model:
    return read_unchanged(request, stamp, token)


def same_tensor(model: Model, label: _core.Label) -> Tensor:
    tensor = model.get(label[0])
    if tensor is None or tensor._core.label != label:
        raise changed(model)
    return tensor


def path_bytes(path: Path) -> bytes:
    encoded = os.fsencode(path)
    if not encoded or b"\0" in encoded:
        raise Error(f"{path!r} is no path: it is empty, or has a null character")
    return encoded


def patterns(given: str | Sequence[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


@checks_types
def open(
    path: Path,
    *,
    dequantize: bool | None = None,
    consolidate: bool = False,
    include: str | Sequence[str] = (),
    exclude: str | Sequence[str] = (),
    block_size: Sequence[int] | None = None,
    format: str | None = None,
    dtype: Any = None,
    shape: Sequence[int] | None = None,
    offset: int | None = None,
    endian: Literal["little", "big"] | None = None,
    expand: bool = False,
) -> Model:
    """Reads the headers of a file, a model folder, a shard index, or an hf, s3 or https URL.

    dequantize: True gives a quantized model's values, as float32. False gives its codes and
        scales, and so does the default, with a Note.
    consolidate: joins the ranks' files of a distributed checkpoint.
    include, exclude: patterns of names, such as "*.{q,k}_proj.weight".
    block_size: with dequantize=True, the extents that share a scale, where no config gives them.
    format: as `tensorctl formats` lists them; by default told from the file.
    dtype, shape, offset, endian: describe raw bytes.
    expand: allows a strided view that is far larger than its storage.
    """
    if block_size is not None and not dequantize:
        raise Error("block_size= goes with dequantize=True; give that too")
    place = path_bytes(path)
    # Tensors are read later, when the working folder may be another.
    if place != b"-" and not _core.is_remote(place):
        place = place if os.path.isabs(place) else os.path.join(os.getcwdb(), place)
    request = {
        "path": place,
        "dequantize": dequantize,
        "block_size": None if block_size is None else tuple(block_size),
        "consolidate": consolidate,
        "include": patterns(include),
        "exclude": patterns(exclude),
        "format": format,
        "dtype": None if dtype is None else _arrays.dtype_name(dtype),
        "shape": None if shape is None else tuple(shape),
        "offset": offset,
        "endian": None if endian is None else choice(_core.Endian, "endian", endian),
        "expand": expand,
    }
    return read(tuple(request.items()), os.urandom(16))


def list_type(value: Any) -> str | None:
    """GGUF has lists only of one declared type."""
    kinds = set(map(type, value)) if isinstance(value, list | tuple) else set()
    if len(kinds) != 1 or (kinds == {int} and max(map(abs, value)) >= 2**63):
        return None
    return {str: "[str]", bool: "[bool]", int: "[i64]", float: "[f64]"}.get(kinds.pop())


def metadata_entry(key: str, value: Any) -> _core.Entry:
    if isinstance(value, str):
        return (key, value, False, None)
    import json

    try:
        text = json.dumps(value, allow_nan=False, separators=(",", ":"))
        return (key, text, True, list_type(value))
    except (TypeError, ValueError) as error:
        raise BadTypeError(
            f"the metadata {key!r} is not JSON ({error}); give str() of it"
        ) from None


@checks_types
def save(
    path: Path,
    tensors: Any,
    metadata: Mapping[str, Any] | None = None,
    *,
    force: bool = False,
    format: str | None = None,
    compress: bool = False,
    sidecar: bool = False,
    max_shard_size: int | str | None = None,
) -> None:
    """Writes a mapping of names to tensors or arrays, or a single one, in bounded memory.

    The file appears whole or not at all. A path that ends in "/" is a Hugging Face model folder.
    A Model that is passed as it is keeps its metadata. To a folder it goes as by `tensorctl
    convert`: with its config and tokenizer, and without training state.

    metadata: strings, or values that JSON can hold. A key keeps the type that it has in the GGUF
        file that the tensors are from.
    force: replaces an existing file.
    format: as `tensorctl formats` lists them; by default told from the extension.
    compress: for .tensor and npz.
    sidecar: describes raw output in PATH.json.
    max_shard_size: for a model folder, in bytes or as "5GB".
    """
    place = path_bytes(path)
    if max_shard_size is not None and not place.endswith(b"/"):
        raise Error("max_shard_size= is for a model folder; give a str that ends in /")
    if not isinstance(metadata, Mapping | None):
        raise TypeError("metadata= is a dict")
    if not isinstance(tensors, Mapping):
        tensors = {tensors.name if isinstance(tensors, Tensor) else "tensor": tensors}
    whole = tensors._core if isinstance(tensors, Model) else None
    named = {} if whole else dict(tensors)
    sources = dict.fromkeys(value._model for value in named.values() if isinstance(value, Tensor))
    reopens = False
    if isinstance(tensors, Model) and tensors._stamp is not None and place.endswith(b"/"):
        # A folder is written from the model's path, where other files may lie by now.
        read_unchanged(tensors._request, tensors._stamp, tensors._token)
        reopens = True
    job = _core.start_save(
        path=place,
        tensors=[core_of(value, name).with_name(name) for name, value in named.items()],
        metadata=[metadata_entry(key, value) for key, value in (metadata or {}).items()],
        whole=whole,
        reopens=reopens,
        sources=[model._core for model in sources if model is not None],
        format=format,
        max_shard_size=None if max_shard_size is None else str(max_shard_size),
        compress=compress,
        sidecar=sidecar,
        force=force,
    )
    finish(job)
