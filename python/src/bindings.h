// The parts of tensorctl._core, which _core.pyi describes. Only the package calls it.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "job.h"

namespace tensorctl::python {

void bind_tensors(nb::module_& module);
void bind_arrays(nb::module_& module);
void bind_models(nb::module_& module);

// Paths need not be UTF-8, so they cross as bytes.
inline nb::bytes as_bytes(const std::string& text) { return nb::bytes(text.data(), text.size()); }
inline std::string as_string(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

}  // namespace tensorctl::python
