"""What the module raises, and what it warns of."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Error(Exception):
    """Bad input, misuse or failed I/O. The message names the file, the tensor and the remedy.

    `kind` is "usage", "bad_input", "unsupported", "limit", "overflow" or "io". `file` and `tensor`
    are None where none is concerned.
    """

    __module__ = "tensorctl"

    def __init__(
        self, message: str, kind: str = "usage", file: str | None = None, tensor: str | None = None
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.file = file
        self.tensor = tensor

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put it in quotes


class Note(UserWarning):
    """A remark that is no error, such as that a model's tensors are quantized codes."""

    __module__ = "tensorctl"


# Python's protocols expect their own exceptions, so these are both.
class NoSuchTensorError(Error, KeyError):
    pass


class BadIndexError(Error, IndexError):
    pass


class BadTypeError(Error, TypeError):
    pass


class NoExportError(Error, BufferError):
    pass


def checks_types(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Turns the TypeError of a wrong argument, which would speak of _core, into an Error."""

    @functools.wraps(function)
    def checked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        try:
            return function(*args, **kwargs)
        except Error:
            raise
        except TypeError as error:
            name = function.__qualname__
            is_from_core = "incompatible function arguments" in str(error)
            cause = "an argument is of a wrong type, or out of range" if is_from_core else error
            raise BadTypeError(f"{name}(): {cause}; see help(tensorctl.{name})") from error

    return checked
