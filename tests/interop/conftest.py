import json
import os
import subprocess
from pathlib import Path

import gguf
import pytest

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("TENSORCTL_BIN_DIR", ROOT / "build" / "bin"))
DECODED_GGML_TYPES = [kind.name for kind in gguf.quants._type_traits if kind.name != "BF16"]


class Shell:
    """Runs shell lines in the test's own folder, with the built binary on the PATH."""

    def run(self, script, data=b""):
        env = {**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}"}
        command = ["bash", "-e", "-o", "pipefail", "-c", script]
        return subprocess.run(command, input=data, capture_output=True, env=env, check=False)

    def __call__(self, script, data=b""):
        result = self.run(script, data)
        assert result.returncode == 0, f"{script}\n{result.stderr.decode()}"
        return result.stdout

    def json(self, script):
        return [json.loads(line) for line in self(script).splitlines()]

    def refusal(self, script):
        result = self.run(script)
        assert result.returncode == 2, script
        return result.stderr.decode()


@pytest.fixture
def sh(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Shell()


@pytest.fixture
def root():
    return ROOT
