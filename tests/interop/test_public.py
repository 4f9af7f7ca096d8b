"""Files that other projects wrote, from the folder that TENSORCTL_PUBLIC_FILES names.

Its expected.jsonl has a line for each file: `refuse`, or the tensors that the reference loaders
give, with the SHA-256 of their logical row-major bytes.
"""

import hashlib
import json
import os
import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest

FOLDER = os.environ.get("TENSORCTL_PUBLIC_FILES")
LINES = Path(FOLDER, "expected.jsonl").read_text().splitlines() if FOLDER else []

pytestmark = pytest.mark.skipif(not FOLDER, reason="TENSORCTL_PUBLIC_FILES is not set")


def describe(sh, path, entry):
    if "unreadable" in entry:
        return {"unreadable": True}
    if entry["dtype"].startswith("numpy:"):
        return {"opaque": True, "shape": entry["shape"]}
    data = sh(f"tensorctl convert {path} -t {shlex.quote(entry['name'])} --format raw")
    digest = hashlib.sha256(data).hexdigest()
    return {"dtype": entry["dtype"], "shape": entry["shape"], "sha256": digest}


@pytest.mark.parametrize("expected", list(map(json.loads, LINES)), ids=lambda line: line["file"])
def test_each_file_gives_its_tensors_or_its_refusal(sh, expected):
    path = shlex.quote(str(Path(FOLDER, expected["file"])))
    if expected.get("refuse"):
        assert expected["file"] in sh.refusal(f"tensorctl inspect {path}")
        return
    found = [describe(sh, path, entry) for entry in sh.json(f"tensorctl inspect --json {path}")]
    wanted = [{k: v for k, v in entry.items() if k != "name"} for entry in expected["tensors"]]

    def in_any_order(entries):
        return sorted(json.dumps(entry, sort_keys=True) for entry in entries)

    assert in_any_order(found) == in_any_order(wanted)


def vector(case, name):
    path = Path(FOLDER, "onnx+onnx", case, f"{name}.pb")
    return shlex.quote(str(path)), onnx.numpy_helper.to_array(onnx.load_tensor(path))


def test_onnxs_nonzero_vector(sh):
    sh(f"tensorctl nonzero {vector('test_nonzero_example', 'input_0')[0]} -o i.npy")
    np.testing.assert_array_equal(np.load("i.npy").T, vector("test_nonzero_example", "output_0")[1])


@pytest.mark.parametrize("kind", ["sorted_without_axis", "not_sorted_without_axis"])
def test_onnxs_unique_vectors(sh, kind):
    case = f"test_unique_{kind}"
    sh(f"tensorctl unique --counts {vector(case, 'input_0')[0]} -o u.npz")
    values, counts = np.load("u.npz").values()
    order = np.argsort(vector(case, "output_0")[1])
    np.testing.assert_array_equal(values, vector(case, "output_0")[1][order], strict=True)
    np.testing.assert_array_equal(counts, vector(case, "output_3")[1][order], strict=True)
