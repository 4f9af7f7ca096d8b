#include "vocabulary.h"

#include <fmt/format.h>

#include <array>
#include <string_view>

namespace tensorctl::python {
namespace {

struct Keyword {
  std::string_view setting;
  std::string_view alone;
  std::string_view with_value = "{1}";  // {0} is the value, and {1} the words alone
};

// Those that the module's calls can lead to. scripts/check_remedies.py holds the names against the
// library's.
constexpr auto kKeywords = std::to_array<Keyword>({
    {"CastOptions::overflow", "overflow=", "overflow='{0}'"},
    {"Context::threads", "set_threads()"},
    {"DequantizeOptions::block_size", "block_size="},
    {"Expression::evaluate(operands)", "a keyword", "{0}="},
    {"LayoutName::for_rank()", "'tensorctl layouts --shape'"},
    {"ModelCast::to", "astype()", "astype('{0}')"},
    {"ModelConversion::drop_metadata", "'tensorctl convert --drop-metadata'"},
    {"ModelConversion::metadata", "metadata="},
    {"ModelConversion::quantize", "'tensorctl convert --quantize'"},
    {"ModelConversion::renames", "a dict with other keys"},
    {"ModelFolderOptions::config_from", "'tensorctl convert --config-from'"},
    {"ModelOutput::folder", "a save() for each file"},
    {"ModelOutput::path", "the path"},
    {"ModelRepack::from", "'tensorctl repack --from'"},
    {"ModelRepack::logical_shape", "'tensorctl repack --logical-shape'"},
    {"ModelRepack::permute", "permute="},
    {"ModelSource::dequantize", "dequantize=True"},
    {"ModelSource::exclude", "open(exclude=)"},
    {"ModelSource::include", "open(include=)"},
    {"ModelSource::slice", "a slice"},
    {"ReadOptions::all_files", "'tensorctl convert --all-files'"},
    {"ReadOptions::consolidate", "consolidate=True"},
    {"ReadOptions::dtype", "dtype=", "dtype='{0}'"},
    {"ReadOptions::endian", "endian=", "endian='{0}'"},
    {"ReadOptions::expand", "expand=True"},
    {"ReadOptions::format", "format=", "format='{0}'"},
    {"ReadOptions::offset", "offset=", "offset={0}"},
    {"ReadOptions::shape", "shape=", "shape=[{0}]"},
    {"WriteOptions::compress", "compress=True"},
    {"WriteOptions::force", "force=True"},
    {"WriteOptions::format", "format=", "format='{0}'"},
    {"WriteOptions::keeps_nesting", "'tensorctl convert --nested'"},
    {"WriteOptions::model_folder", "a path that ends in /"},
    {"WriteOptions::sidecar", "sidecar=True"},
    {"cast()", "astype()", "astype('{0}')"},
    {"list_dtypes()", "'tensorctl dtypes'"},
    {"list_functions()", "'tensorctl eval --help'"},
    {"list_layouts()", "'tensorctl layouts'"},
    {"repack_model(to)", "'tensorctl repack --to'", "repack('{0}')"},
    {"view(dtype)", "view()", "view('{0}')"},
    {"view(shape)", "view(shape=)", "view(shape=[{0}])"},
});

}  // namespace

std::string keyword_for(const Remedy& remedy) {
  for (const auto& [setting, alone, with_value] : kKeywords) {
    if (setting != remedy.setting) continue;
    return fmt::format(fmt::runtime(remedy.value.empty() ? "{1}" : with_value), remedy.value,
                       alone);
  }
  return remedy.value.empty() ? remedy.setting : remedy.setting + "=" + remedy.value;
}

}  // namespace tensorctl::python
