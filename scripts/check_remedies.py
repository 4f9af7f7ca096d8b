#!/usr/bin/env python3
"""Checks that the library names no flag, and that cmd/ has words for each setting that it names."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VOCABULARY = "cmd/options/vocabulary.cpp"
PYTHON_VOCABULARY = "python/src/vocabulary.cpp"
# Comments and characters are matched only so that a quote within them starts no string.
TOKEN = re.compile(r"""//.*|'(?:\\.|[^\\'])'|((?:"(?:\\.|[^\\"\n])*"\s*)+)""")
# zstd's own --long is the one flag that a message may name.
FLAG = re.compile(r"(?<![\w-])--(?!long=)[a-z][\w-]*")


def strings_in(path: Path) -> Iterator[str]:
    for adjacent in TOKEN.findall(path.read_text()):
        yield re.sub(r'"\s+"', "", adjacent)


def settings_in(vocabulary: str) -> set[str]:
    return set(re.findall(r'\{"([^"]+)", "', (ROOT / vocabulary).read_text()))


def faults() -> Iterator[str]:
    known = settings_in(VOCABULARY)
    used = set()
    for path in sorted([*ROOT.glob("lib/src/**/*.cpp"), *ROOT.glob("formats/**/*.cpp")]):
        shown = path.relative_to(ROOT)
        for text in strings_in(path):
            for flag in FLAG.findall(text):
                yield f"{shown}: {flag}: name the setting instead, as core/message.h shows"
            for setting in re.findall(r"`([^`=]+)[^`]*`", text):
                # A part in braces is filled in as the message is made.
                pattern = re.escape(setting).replace(r"\{\}", r"\w+")
                matches = {name for name in known if re.fullmatch(pattern, name)}
                used |= matches
                if not matches:
                    yield f"{shown}: {setting} is not in {VOCABULARY}"
    for vocabulary in (VOCABULARY, PYTHON_VOCABULARY):
        for setting in sorted(settings_in(vocabulary) - used):
            yield f"{vocabulary}: no message names {setting}"


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or 0)
