// Tensors, their lazy transforms, and the scans over them.
#include <fmt/format.h>

#include "bindings.h"
#include "tensorctl/arrays.h"
#include "tensorctl/expression.h"
#include "tensorctl/measure.h"
#include "tensorctl/model.h"
#include "tensorctl/search.h"
#include "tensorctl/select.h"

namespace tensorctl::python {
namespace {

Tensor repacked(const Tensor& tensor, const std::optional<std::string>& to,
                const std::optional<std::vector<int>>& permute) {
  RepackOptions options{.permute = permute};
  if (to) {
    const LayoutName name(*to);
    options.to = name.for_rank(tensor.shape.size());
    if (!options.to) {
      throw Error(ErrorKind::kUsage,
                  fmt::format("the layout {} is for {}, but the shape is {}; pick another layout",
                              *to, name.ranks(), to_string(tensor.shape)),
                  tensor.origin().file, tensor.name);
    }
  }
  return repack(tensor, options);
}

Tensor viewed(const Tensor& tensor, const std::optional<std::string>& dtype,
              const std::optional<Shape>& shape) {
  return view(tensor, dtype ? std::optional(parse_dtype(*dtype)) : std::nullopt, shape);
}

int64_t element_bytes_of(const Tensor& tensor) {
  try {
    return element_bytes(tensor.dtype);
  } catch (Error& error) {
    error.add_context(tensor.origin().file, tensor.name);
    throw;
  }
}

Tensor with_name(Tensor tensor, const std::string& name) {
  tensor.name = name;
  tensor.own_origin().alias_of.reset();
  return tensor;
}

// All that describes a tensor, for a pickle: name, dtype, its bits and block, shape, layout,
// device.
using Label =
    std::tuple<std::string, std::string, int64_t, int64_t, Shape, std::string, std::string>;

Label label_of(const Tensor& tensor) {
  return {tensor.name,  tensor.dtype.name(), tensor.dtype.bits(),     tensor.dtype.block(),
          tensor.shape, tensor.layout.tag(), to_string(tensor.device)};
}

Tensor labelled(const Label& label, const nb::bytes& bytes) {
  const auto& [name, dtype, bits, block, shape, layout, device] = label;
  Tensor tensor =
      make_tensor(name, parse_dtype(dtype, bits, block), shape,
                  std::as_bytes(std::span(bytes.c_str(), bytes.size())), Layout::from_tag(layout));
  tensor.device = parse_device(device);
  return tensor;
}

// The result, and how deeply the expression nests.
std::pair<Tensor, int> evaluated(const std::string& text,
                                 const std::map<std::string, Tensor>& operands,
                                 const std::optional<std::string>& dtype, Overflow overflow,
                                 uint64_t seed) {
  const Expression expression(text);
  for (const std::string& name : expression.operands()) {
    if (operands.contains(name)) require_not_a_piece(operands.at(name));
  }
  EvalOptions options{.cast = {overflow}, .seed = seed};
  if (dtype) options.dtype = parse_dtype(*dtype);
  return {expression.evaluate(operands, options), expression.depth()};
}

Job* start_bytes(const Tensor& tensor) {
  return new Job([tensor](const Context& context) -> Job::Result {
    return [bytes = read_bytes(tensor, context)] { return nb::bytes(bytes.data(), bytes.size()); };
  });
}

Job* start_nonzero(const Tensor& tensor, const std::optional<std::string>& where) {
  const NonzeroOptions options{.where = where ? parse_condition(*where) : Condition{}};
  return start([=](const Context& context) { return nonzero({&tensor, 1}, options, context)[0]; });
}

nb::dict as_dict(const Statistics& found, const DType& dtype) {
  const auto exactly = [&](long double value) {
    if (dtype.kind() != DTypeKind::kInteger || found.finite == 0)
      return nb::cast(static_cast<double>(value));
    return value < 0 ? nb::cast(static_cast<int64_t>(value))
                     : nb::cast(static_cast<uint64_t>(value));
  };
  nb::dict result;
  result["min"] = exactly(found.min);
  result["max"] = exactly(found.max);
  result["mean"] = found.mean;
  result["std"] = found.deviation;
  result["nan"] = found.nan;
  result["inf"] = found.inf;
  result["zero"] = found.zero;
  return result;
}

Job* start_stats(const Tensor& tensor) {
  return new Job([tensor](const Context& context) -> Job::Result {
    Statistics found;
    statistics({&tensor, 1}, {[&](size_t, const Statistics& result) { found = result; }}, context);
    return [found, dtype = tensor.dtype] { return as_dict(found, dtype); };
  });
}

}  // namespace

void bind_tensors(nb::module_& module) {
  nb::enum_<Overflow>(module, "Overflow")
      .value("error", Overflow::kError)
      .value("saturate", Overflow::kSaturate)
      .value("allow", Overflow::kAllow);
  nb::class_<Tensor>(module, "Tensor")
      .def_ro("name", &Tensor::name)
      .def_ro("shape", &Tensor::shape)
      .def_prop_ro("dtype", [](const Tensor& tensor) { return tensor.dtype.name(); })
      .def_prop_ro("layout", [](const Tensor& tensor) { return tensor.layout.tag(); })
      .def_prop_ro("device", [](const Tensor& tensor) { return to_string(tensor.device); })
      .def_prop_ro("nbytes", &Tensor::nbytes)
      .def_prop_ro("label", label_of)
      .def("element_bytes", element_bytes_of)
      .def("with_name", with_name)
      .def("slice",
           [](const Tensor& tensor, const std::string& terms) {
             return repack(tensor, {.slice = parse_slice(terms)});
           })
      .def("cast", [](const Tensor& tensor, const std::string& dtype,
                      Overflow overflow) { return cast(tensor, parse_dtype(dtype), {overflow}); })
      .def("repack", repacked, nb::arg().none(), nb::arg().none())
      .def("view", viewed, nb::arg().none(), nb::arg().none())
      .def("start_bytes", start_bytes)
      .def("start_nonzero", start_nonzero, nb::arg().none())
      .def("start_stats", start_stats);
  module.def("labelled", labelled);
  module.def("evaluate", evaluated, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg());
  module.def("group", [](const std::vector<Tensor>& tensors) {
    return group_by(tensors, std::array{GroupKey::kDevice, GroupKey::kDType});
  });
}

}  // namespace tensorctl::python
