"""Computing on tensors. Each function also takes the arrays that tensor() takes."""

import operator
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypedDict, TypeVar

from tensorctl import _core
from tensorctl._arrays import dtype_name
from tensorctl._errors import Error, checks_types
from tensorctl._jobs import finish
from tensorctl._tensor import Tensor, choice, core_of, tensor, wrap

Member = TypeVar("Member")


class Stats(TypedDict):
    min: float
    max: float
    mean: float
    std: float
    nan: int
    inf: int
    zero: int


@checks_types
def nonzero(value: Any, where: str | None = None) -> Tensor:
    """The indices of the nonzero elements, as int64 [count, rank] in row-major order.

    `where` is another test: "nan", "inf", "nonfinite", ">0.5", "abs>=6e4" or "==0".
    """
    return wrap(finish(core_of(value).start_nonzero(where)))


@checks_types
def stats(value: Any) -> Stats:
    """What `tensorctl inspect --stats` finds, in one pass and in bounded memory.

    min, max, mean and std are over the finite values, and are NaN if there are none. nan, inf and
    zero are counts.
    """
    return finish(core_of(value).start_stats())


@checks_types
def group(tensors: Iterable[Member]) -> dict[tuple[str, str], list[Member]]:
    """The same tensors by (device, dtype), in order of first appearance. No element is read."""
    if isinstance(tensors, Mapping):
        raise TypeError("give values() of the mapping")
    members = list(tensors)
    cores = [core_of(member) for member in members]
    return {
        (cores[places[0]].device, cores[places[0]].dtype): [members[place] for place in places]
        for places in _core.group(cores)
    }


@checks_types
def eval(
    expression: str,
    /,
    *,
    dtype: Any = None,
    overflow: Literal["error", "saturate", "allow"] = "error",
    seed: int = 0,
    **operands: Any,
) -> Tensor:
    """A lazy tensor from an expression in the language of `tensorctl eval`, which is like NumPy.

        float(tensorctl.eval("max(abs(a - b))", a=old["w"], b=new["w"]))

    The text is never run as Python. `dtype` and `overflow` are for the result, as in astype(); by
    default the dtype is what torch would give. `seed` is for the random functions.
    """
    given = {name: tensor(value, name) for name, value in operands.items()}
    name = None if dtype is None else dtype_name(dtype)
    return evaluated(expression, given, name, overflow, operator.index(seed))


def evaluated(
    expression: str, operands: dict[str, Tensor], dtype: str | None, overflow: str, seed: int
) -> Tensor:
    cores = {name: operand._core for name, operand in operands.items()}
    policy = choice(_core.Overflow, "overflow", overflow)
    core, depth = _core.evaluate(expression, cores, dtype, policy, seed)
    # A thread's stack has room for about 1,000 levels in all.
    steps = 1 + depth // 6 + max((t._steps for t in operands.values()), default=0)
    model = next((t._model for t in operands.values() if t._model is not None), None)
    return wrap(core, (evaluated, (expression, operands, dtype, overflow, seed)), steps, model)


@checks_types
def set_threads(count: int) -> None:
    """How many threads later calls use. The default, 0, is one for each CPU; results never vary."""
    if count < 0:
        raise Error("set_threads() takes 0, for one a CPU, or more")
    _core.set_threads(count)
