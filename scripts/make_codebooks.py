#!/usr/bin/env python3
"""Prints lib/src/kernels/ggml_codebooks.h. It needs the gguf package, as the interop tests have."""

import importlib
import textwrap

HEAD = """\
// The codebooks of ggml's IQ types, which are constants of the format. The values are from ggml
// (MIT licence, Copyright the ggml authors). scripts/make_codebooks.py writes this file.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace tensorctl {

// The entries end to end, with a digit for each element that picks one of the levels.
struct Codebook {
  std::array<std::int8_t, 8> levels;
  std::string_view digits;
};
"""


def main() -> None:
    quants = importlib.import_module("gguf.quants")
    print(HEAD)
    print("// clang-format off")
    for name in ["IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S", "IQ1_S"]:
        kind = getattr(quants, name)
        kind.init_grid()
        levels = list(kind.grid_map)
        digits = "".join(str(levels.index(value)) for value in kind.grid.ravel().tolist())
        constant = "k" + name.title().replace("_", "")
        print(f"inline constexpr Codebook {constant} = {{{{{', '.join(map(str, levels))}}},")
        print("\n".join(f'  "{line}"' for line in textwrap.wrap(digits, 88)) + "};")
    print("// clang-format on\n\n}  // namespace tensorctl")


if __name__ == "__main__":
    main()
