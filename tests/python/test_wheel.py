"""What pip installs stands on its own."""

import re
import shutil
import subprocess
from importlib import metadata
from pathlib import Path

import tensorctl

OF_EVERY_SYSTEM = re.compile(r"(ld-linux.*|linux-vdso|lib(c|gcc_s|m|resolv))\.so")


def is_native(path):
    with open(path, "rb") as file:
        return file.read(4) == b"\x7fELF"


def test_the_program_is_native():
    assert is_native(shutil.which("tensorctl"))
    assert tensorctl.__version__ == metadata.version("tensorctl")
    assert tensorctl.__version__ in subprocess.check_output(["tensorctl", "--version"], text=True)


def test_every_library_is_carried():
    files = {Path(file.locate()).resolve() for file in metadata.files("tensorctl")}
    binaries = list(filter(is_native, files))
    assert sum(path.name == "tensorctl-libcurl.so.4" for path in binaries) == 2
    for binary in binaries:
        for line in subprocess.check_output(["ldd", binary], text=True).splitlines():
            if "=>" in line and not OF_EVERY_SYSTEM.search(line):
                assert Path(line.split()[2]).resolve() in files, f"{binary}: {line}"


def test_it_is_typed_and_needs_only_numpy():
    names = {file.name for file in metadata.files("tensorctl")}
    assert {"py.typed", "_core.pyi"} <= names
    assert metadata.requires("tensorctl") == ["numpy>=1.24"]
