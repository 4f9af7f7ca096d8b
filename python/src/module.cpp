#include <array>

#include "bindings.h"
#include "tensorctl/text.h"
#include "vocabulary.h"

namespace tensorctl::python {
namespace {

const char* name_of(ErrorKind kind) {
  // In the order of ErrorKind.
  constexpr std::array kNames = {"usage",    "bad_input", "unsupported", "limit",
                                 "overflow", "io",        "cancelled"};
  return kNames.at(static_cast<size_t>(kind));
}

void set_python_error(const Error& error) {
  const nb::object type = nb::module_::import_("tensorctl._errors").attr("Error");
  const std::string message =
      error.what() + (error.excerpt().empty() ? "" : "\n" + error.excerpt());
  const nb::object file = nb::module_::import_("os").attr("fsdecode")(as_bytes(error.file()));
  const nb::object raised =
      type(as_bytes(message).attr("decode")("utf-8", "replace"), name_of(error.kind()),
           error.file().empty() ? nb::none() : file,
           error.tensor() ? nb::cast(printable(*error.tensor())) : nb::none());
  PyErr_SetObject(type.ptr(), raised.ptr());
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    set_python_error(error.reworded(keyword_for));
  }
}

void bind(nb::module_& module) {
  // An array that another library still holds at exit is no fault of ours.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  module.attr("version") = TENSORCTL_VERSION;
  module.def("set_threads", set_threads);
  module.def("human_bytes", human_bytes);
  module.def("counted", counted);
  module.def("nearest_word", nearest_word);
  nb::class_<Job>(module, "Job")
      .def("fileno", &Job::descriptor)
      .def("cancel", &Job::cancel)
      .def("result", &Job::result)
      .def("notes", &Job::notes);
  bind_tensors(module);
  bind_arrays(module);
  bind_models(module);
}

}  // namespace
}  // namespace tensorctl::python

NB_MODULE(_core, module) { tensorctl::python::bind(module); }
