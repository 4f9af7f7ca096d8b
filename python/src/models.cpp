// Opening and saving.
#include "bindings.h"
#include "tensorctl/convert.h"
#include "tensorctl/metadata.h"
#include "tensorctl/model.h"
#include "tensorctl/remote.h"

namespace tensorctl::python {
namespace {

using namespace nb::literals;

struct Model {
  ModelSource source;
  Bundle bundle;
  Quantization quantization;
  std::vector<std::string> files;
};

// A key, a value, whether that is JSON, and its type if no source declares one.
using Entry = std::tuple<std::string, std::string, bool, std::optional<std::string>>;

Model read_model(const ModelSource& source, bool notes_codes, const Context& context) {
  // A process may live long, and each open is to see a remote model as it is now.
  if (is_remote(source.paths[0])) configure_remote({remote_connections()});
  ModelReader reader(
      source,
      {.finds_quantization = !source.dequantize, .notes_codes = notes_codes, .one_batch = true},
      context);
  Model model{.source = reader.source()};
  ModelBatch parts = reader.read_all();
  for (const ModelPart& part : parts) model.files.push_back(part.file->path);
  model.bundle = merge_parts(parts);
  const std::set<std::string>& borrowed = model.bundle.borrowed_files;
  model.files.insert(model.files.end(), borrowed.begin(), borrowed.end());
  model.quantization = reader.quantization();
  return model;
}

Job* start_open(const nb::bytes& path, std::optional<bool> dequantize,
                const std::optional<Shape>& block_size, bool consolidate,
                std::vector<std::string> include, std::vector<std::string> exclude,
                const std::optional<std::string>& format, const std::optional<std::string>& dtype,
                const std::optional<Shape>& shape, std::optional<int64_t> offset,
                std::optional<Endian> endian, bool expand) {
  ModelSource source{.paths = {as_string(path)},
                     .read = {.format = format.value_or(""),
                              .shape = shape,
                              .offset = offset,
                              .endian = endian,
                              .expand = expand,
                              .consolidate = consolidate},
                     .include = std::move(include),
                     .exclude = std::move(exclude)};
  if (dtype) source.read.dtype = parse_dtype(*dtype);
  if (dequantize.value_or(false)) source.dequantize = DequantizeOptions{block_size};
  return start([source, notes_codes = !dequantize.has_value()](const Context& context) {
    return read_model(source, notes_codes, context);
  });
}

std::vector<std::string> names_of(const Model& model) {
  std::vector<std::string> names;
  names.reserve(model.bundle.tensors.size());
  for (const Tensor& tensor : model.bundle.tensors) names.push_back(tensor.name);
  return names;
}

nb::list files_of(const Model& model) {
  nb::list files;
  for (const std::string& file : model.files) files.append(as_bytes(file));
  return files;
}

// As bytes, since GGUF's strings need not be UTF-8.
nb::list metadata_of(const Model& model) {
  nb::list entries;
  for (const auto& [key, value, is_json] : model.bundle.metadata)
    entries.append(nb::make_tuple(as_bytes(key), as_bytes(value), is_json));
  return entries;
}

// Only from its source can a model's folder be told from the rest of a training run's.
Job* start_model_folder(const ModelSource& source, const std::vector<Entry>& metadata,
                        const ModelOutput& output) {
  ModelConversion conversion;
  for (const auto& [key, value, is_json, type] : metadata)
    conversion.metadata.push_back({key, value, is_json});
  return start([source, conversion, output](const Context& context) {
    convert_model(source, conversion, output, context);
    return nullptr;
  });
}

// Either `whole` is a model as it was opened, or `sources` are the models that `tensors` are from.
Job* start_save(const nb::bytes& path, std::vector<Tensor> tensors,
                const std::vector<Entry>& metadata, const Model* whole, bool reopens,
                const std::vector<const Model*>& sources, const std::optional<std::string>& format,
                const std::optional<std::string>& max_shard_size, bool compress, bool sidecar,
                bool force) {
  ModelOutput output{.path = as_string(path)};
  output.write = {
      .format = format.value_or(""), .force = force, .sidecar = sidecar, .compress = compress};
  if (output.path.ends_with('/')) {
    ModelFolderOptions& folder = output.write.model_folder.emplace();
    if (max_shard_size) folder.max_shard_bytes = parse_size(*max_shard_size);
    if (reopens) return start_model_folder(whole->source, metadata, output);
  }
  Bundle bundle = whole != nullptr ? whole->bundle : Bundle{.tensors = std::move(tensors)};
  for (const Model* source : sources) {
    const std::vector<std::string>& flattened = source->bundle.flattened_files;
    bundle.flattened_files.insert(bundle.flattened_files.end(), flattened.begin(), flattened.end());
    const auto& types = source->bundle.metadata_types;
    bundle.metadata_types.insert(types.begin(), types.end());
  }
  for (const auto& [key, value, is_json, type_name] : metadata) {
    if (const std::optional<MetadataType> type = parse_metadata_type(type_name.value_or("")))
      bundle.metadata_types.try_emplace(key, *type);
    set_metadata_as_declared(bundle, {key, value, is_json});
  }
  return start([output, bundle = std::move(bundle)](const Context& context) {
    save(output.path, bundle, output.write, context);
    return nullptr;
  });
}

}  // namespace

void bind_models(nb::module_& module) {
  nb::enum_<Endian>(module, "Endian").value("little", Endian::kLittle).value("big", Endian::kBig);
  nb::class_<Model>(module, "Model")
      .def("names", names_of)
      .def("files", files_of)
      .def("metadata", metadata_of)
      .def("tensor",
           [](const Model& model, size_t index) { return model.bundle.tensors.at(index); })
      .def("require_plain", [](const Model& model, size_t index, const std::string& job) {
        if (!model.source.dequantize)
          require_plain(model.bundle.tensors.at(index), model.quantization, job);
      });
  module.def("is_remote", [](const nb::bytes& path) { return is_remote(as_string(path)); });
  module.def("public_name",
             [](const nb::bytes& path) { return as_bytes(public_name(as_string(path))); });
  module.def("start_open", start_open, "path"_a, "dequantize"_a.none(), "block_size"_a.none(),
             "consolidate"_a, "include"_a, "exclude"_a, "format"_a.none(), "dtype"_a.none(),
             "shape"_a.none(), "offset"_a.none(), "endian"_a.none(), "expand"_a);
  module.def("start_save", start_save, "path"_a, "tensors"_a, "metadata"_a, "whole"_a.none(),
             "reopens"_a, "sources"_a, "format"_a.none(), "max_shard_size"_a.none(), "compress"_a,
             "sidecar"_a, "force"_a);
}

}  // namespace tensorctl::python
