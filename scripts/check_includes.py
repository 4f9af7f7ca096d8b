#!/usr/bin/env python3
"""Checks that includes run only the way that docs/architecture.md allows."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
INCLUDE = re.compile(r'^\s*#\s*(?:include|define HWY_TARGET_INCLUDE)\s*([<"])([^>"]+)[>"]')
SEARCHED = ["lib/include", "lib/src", "formats", "cmd"]


@dataclass(frozen=True)
class Room:
    folder: str
    may_use: str  # the names of other rooms
    outside: str  # patterns for the headers beyond the C++ standard library's that it may use


SYSTEM = r"(sys/\w+|dirent|dlfcn|fcntl|poll|sched|unistd)\.h"
BELOW_OPS = "public core pipeline kernels"
OPS = f"{BELOW_OPS} gather values search measure names compute"
READING = f"{BELOW_OPS} store gather values"
# The first that holds a file is its room.
ROOMS = {
    "public": Room("lib/include", "", ""),
    "core": Room("lib/src/core", "public", "fmt/.* nlohmann/.* utf8proc.h"),
    "machine": Room("lib/src/os/machine.h", "", ""),
    "os": Room("lib/src/os", "public core machine", f"fmt/.* malloc.h {SYSTEM}"),
    "pipeline": Room(
        "lib/src/pipeline",
        "public core machine os kernels",
        "fmt/.* zlib.h libdeflate.h openssl/.* sanitizer/.*",
    ),
    "remote": Room(
        "lib/src/store/remote", "public core machine os pipeline store", "fmt/.* curl/.* expat.h"
    ),
    "store": Room("lib/src/store", "public core os pipeline remote", "fmt/.*"),
    "kernels": Room("lib/src/kernels", "public core", "fmt/.* hwy/.* xxhash.h"),
    "gather": Room("lib/src/ops/gather", f"{BELOW_OPS} machine values", "fmt/.*"),
    "values": Room("lib/src/ops/values", f"{BELOW_OPS} gather", "fmt/.*"),
    "search": Room("lib/src/ops/search", f"{BELOW_OPS} gather values", "fmt/.*"),
    "measure": Room("lib/src/ops/measure", f"{BELOW_OPS} gather values search", "fmt/.*"),
    "compute": Room("lib/src/ops/compute", f"{BELOW_OPS} gather values", "fmt/.*"),
    "expression": Room("lib/src/ops/expression", f"{BELOW_OPS} compute", "fmt/.*"),
    "explain": Room("lib/src/ops/explain", f"{BELOW_OPS} gather values compute", "fmt/.*"),
    "names": Room("lib/src/ops/names", "public core", "fmt/.* fnmatch.h pcre2.h"),
    "model": Room("lib/src/model", f"{OPS} store", "fmt/.*"),
    "show": Room("lib/src/show", f"{OPS} os", "fmt/.* png.h"),
    "outputs": Room("formats/outputs", f"{READING} os formats", "fmt/.*"),
    "formats": Room(
        "formats",
        READING,
        "fmt/.* flatbuffers/.* iconv.h j(error|peglib).h png.h protozero/.* zlib.h zstd.*",
    ),
    "cmd": Room("cmd", "public", f"fmt/.* CLI/.* {SYSTEM}"),
    "python": Room("python/src", "public", f"fmt/.* nanobind/.* {SYSTEM}"),
}

# Standard headers that start threads, print or reach the filesystem, and who alone may use them.
RESERVED = {
    "thread": "lib/src/pipeline/executor.cpp python/src/job.h",
    "pthread.h": "lib/src/pipeline/executor.cpp",
    "future": "lib/src/pipeline/executor.cpp",
    "iostream": "cmd/",
    "fstream": "cmd/",
    "filesystem": "cmd/",
}


def room_of(path: Path) -> str | None:
    return next((name for name, r in ROOMS.items() if path.is_relative_to(ROOT / r.folder)), None)


def fault_in(path: Path, room: str, bracket: str, header: str) -> str | None:
    places = [ROOT / folder / header for folder in SEARCHED]
    if bracket == '"':
        places.insert(0, path.parent / header)
    if found := next((place.resolve() for place in places if place.is_file()), None):
        other = room_of(found)
        allowed = other == room or other in ROOMS[room].may_use.split()
        return None if allowed else f"{room} may not use {other or 'that folder'}"
    if re.fullmatch(r"\w+", header) or header in RESERVED:
        owners = tuple(RESERVED.get(header, "").split(" "))
        is_owner = str(path.relative_to(ROOT)).startswith(owners)
        return None if is_owner else f"it is only for {' and '.join(owners)}"
    if any(re.fullmatch(pattern, header) for pattern in ROOMS[room].outside.split()):
        return None
    return f"{room} may not use it"


def faults() -> Iterator[str]:
    for top in ["lib", "formats", "cmd", "python"]:
        for path in sorted(p for p in (ROOT / top).rglob("*") if p.suffix in (".h", ".cpp")):
            shown = path.relative_to(ROOT)
            room = room_of(path)
            if room is None:
                yield f"{shown}: it is in none of the known folders"
                continue
            for number, line in enumerate(path.read_text().splitlines(), 1):
                if (match := INCLUDE.match(line)) and (
                    fault := fault_in(path, room, *match.groups())
                ):
                    yield f"{shown}:{number}: {match[2]}: {fault}"


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or 0)
