"""Lazy, bit-exact tensors from safetensors, PyTorch, GGUF, ONNX, NumPy and other files.

model = tensorctl.open("model.safetensors")
rows = model["fc.weight"][:4].astype("bfloat16")   # nothing is read yet
torch.from_dlpack(rows)
tensorctl.save("rows.safetensors", {"rows": rows})
"""

from tensorctl import _core
from tensorctl._errors import Error, Note
from tensorctl._functions import eval, group, nonzero, set_threads, stats
from tensorctl._model import Model, open, save
from tensorctl._tensor import Tensor, tensor

__version__: str = _core.version
__all__ = [
    "Error",
    "Model",
    "Note",
    "Tensor",
    "eval",
    "group",
    "nonzero",
    "open",
    "save",
    "set_threads",
    "stats",
    "tensor",
]
