#include "options/vocabulary.h"

#include <array>
#include <string_view>
#include <utility>

namespace tensorctl::cmd {
namespace {

// scripts/check_remedies.py holds this against the library's messages. A value follows its flag,
// unless {} shows its place.
constexpr auto kFlags = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"CastOptions::overflow", "--overflow"},
    {"CastRules::cast_all", "--cast-all"},
    {"CastRules::keep", "--keep"},
    {"Context::threads", "--threads"},
    {"DequantizeOptions::block_size", "--block-size"},
    {"Expression::evaluate(operands)", "{}=PATH"},
    {"LayoutName::for_rank()", "'tensorctl layouts --shape'"},
    {"ModelCast::to", "--dtype"},
    {"ModelConcat::axes", "--axis"},
    {"ModelConcat::joins", "--join"},
    {"ModelConcat::stack", "--stack"},
    {"ModelConversion::drop_metadata", "--drop-metadata"},
    {"ModelConversion::metadata", "--set-metadata"},
    {"ModelConversion::quantize", "--quantize"},
    {"ModelConversion::renames", "'convert --rename'"},
    {"ModelFolderOptions::config_from", "--config-from"},
    {"ModelMerge::adapters", "--lora"},
    {"ModelMerge::base", "--base"},
    {"ModelMerge::density", "--density"},
    {"ModelMerge::method", "--method"},
    {"ModelMerge::weights", "--weights"},
    {"ModelOutput::folder", "--out-dir"},
    {"ModelOutput::path", "-o"},
    {"ModelOutput::tied_once", "--tied once"},
    {"ModelRepack::from", "--from"},
    {"ModelRepack::logical_shape", "--logical-shape"},
    {"ModelRepack::permute", "--permute"},
    {"ModelRepack::to", "--to"},
    {"ModelSource::dequantize", "--dequantize"},
    {"ModelSource::exclude", "--exclude"},
    {"ModelSource::include", "--tensor"},
    {"ModelSource::slice", "--slice"},
    {"ModelSplit::cuts", "--cut"},
    {"ModelSplit::parts", "--parts"},
    {"ModelSplit::sizes", "--sizes"},
    {"ModelSplit::unstack", "--unstack"},
    {"PairingOptions::from", "--from"},
    {"PlotFile::path", "-o"},
    {"PlotOptions::histogram", "--hist"},
    {"PlotOptions::size", "--size"},
    {"ReadOptions::all_files", "--all-files"},
    {"ReadOptions::consolidate", "--consolidate"},
    {"ReadOptions::dtype", "--in-dtype"},
    {"ReadOptions::endian", "--in-endian"},
    {"ReadOptions::expand", "--expand"},
    {"ReadOptions::format", "--in-format"},
    {"ReadOptions::offset", "--in-offset"},
    {"ReadOptions::shape", "--in-shape"},
    {"RemoteOptions::connections", "--connections"},
    {"WriteOptions::compress", "-z"},
    {"WriteOptions::force", "-f"},
    {"WriteOptions::format", "--format"},
    {"WriteOptions::keeps_nesting", "--nested"},
    {"WriteOptions::level", "--level"},
    {"WriteOptions::model_folder", "'convert -o DIR/'"},
    {"WriteOptions::sidecar", "--sidecar"},
    {"cast()", "'tensorctl convert --dtype'"},
    {"convert_model()", "convert"},
    {"eval_model()", "eval"},
    {"keep_groups()", "--only"},
    {"list_dtypes()", "'tensorctl dtypes'"},
    {"list_functions()", "'tensorctl eval --help'"},
    {"list_layouts()", "'tensorctl layouts'"},
    {"merge_models()", "'tensorctl merge BASE --lora ADAPTER'"},
    {"prefix_rule()", "--strip-prefix"},
    {"repack_model(to)", "'repack --to'"},
    {"view(dtype)", "'tensorctl view --dtype'"},
    {"view(shape)", "'tensorctl view --shape'"},
});

}  // namespace

std::string flag_for(const Remedy& remedy) {
  std::string words = remedy.setting;
  for (const auto& [setting, flag] : kFlags) {
    if (setting == remedy.setting) words = flag;
  }
  if (remedy.value.empty()) return words;
  if (const size_t at = words.find("{}"); at != words.npos)
    return words.replace(at, 2, remedy.value);
  // A whole command stands in quotes, and the value goes within them.
  return words.insert(words.size() - (words.ends_with('\'') ? 1 : 0), " " + remedy.value);
}

}  // namespace tensorctl::cmd
