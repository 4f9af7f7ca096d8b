"""Tests of the installed wheel. scripts/test-python sets them up."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "tests" / "interop"))


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def root():
    return ROOT


@pytest.fixture
def cli():
    """Runs the wheel's program, and gives its lines of JSON."""

    def run(*arguments):
        lines = subprocess.check_output(["tensorctl", *arguments], text=True).splitlines()
        return [json.loads(line) for line in lines]

    return run


@pytest.fixture
def python():
    """Runs a script in a new interpreter, and gives what it printed."""

    def run(script):
        return subprocess.check_output([sys.executable, "-c", script], text=True, timeout=100)

    return run


@pytest.fixture
def weights():
    """The arrays in model.safetensors, which safetensors itself has written."""
    random = np.random.default_rng(0)
    arrays = {
        "ids": np.arange(8).reshape(1, 8),
        "conv": random.normal(size=(4, 3, 5, 2)).astype(np.float32),
        "fc": random.normal(size=(200, 16)).astype(np.float32).clip(0),
    }
    safetensors.numpy.save_file(arrays, "model.safetensors", {"format": "pt"})
    return arrays
