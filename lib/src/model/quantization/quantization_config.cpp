#include "model/quantization/quantization_config.h"

#include <array>

#include "core/fail.h"
#include "core/strings.h"
#include "model/quantization/schemes.h"
#include "store/json_file.h"
#include "store/store.h"
#include "tensorctl/files.h"

namespace tensorctl {
namespace {

struct ConfigPlace {
  std::string_view file;
  std::string_view keys;    // the way to the settings, with dots between
  std::string_view method;  // if they name none
};

constexpr std::array<ConfigPlace, 6> kConfigPlaces = {{
    {"config.json", "quantization", "mlx"},
    {"config.json", "quantization_config", ""},
    {"config.json", "text_config.quantization_config", ""},
    {"config.json", "compression_config", ""},
    {"hf_quant_config.json", "quantization", "modelopt"},
    {"quantize_config.json", "", "gptq"},
}};

std::optional<Json> follow(Json value, std::string_view keys) {
  if (keys.empty()) return value;
  for (const std::string_view key : split(keys, '.')) {
    const std::optional<Json> next = value.member(key);
    if (!next) return {};
    value = *next;
  }
  return value;
}

std::vector<Shape> blocks_in(Json settings) {
  std::vector<Shape> blocks;
  if (const auto size = settings.member("weight_block_size")) {
    blocks.push_back(size->shape("'weight_block_size'"));
  }
  const std::optional<Json> groups = settings.member("config_groups");
  if (!groups) return blocks;
  groups->for_each_member("'config_groups'", [&](std::string_view, Json group) {
    if (const auto block = follow(group, "weights.block_structure")) {
      blocks.push_back(block->shape("'block_structure'"));
    } else if (const auto size = follow(group, "weights.group_size")) {
      const int64_t columns = parse_integer(size->dump()).value_or(0);  // -1 is a whole row
      if (columns > 0) blocks.push_back({1, columns});
    }
  });
  return blocks;
}

// Rotated or sparse weights may look like any others.
std::string obstacle_in(Json settings) {
  std::string obstacle;
  if (settings.type() != JsonType::kObject) return obstacle;
  settings.for_each_member("the settings", [&](std::string_view key, Json value) {
    if (!value.is_turned_on()) return;
    if (key == "transform_config" ||
        (key == "sparsity_config" && value.member_text("format") != "dense")) {
      obstacle = fmt::format("compressed-tensors' {}", key);
    } else if (key.find("rotation") != key.npos || key.find("hadamard") != key.npos) {
      obstacle = fmt::format("rotated weights (the config has {})", quote(key));
    }
  });
  return obstacle;
}

QuantizationConfig parse_settings(Json settings, std::string_view default_method) {
  const std::string_view method = settings.member_text("quant_method");
  QuantizationConfig config{.method = lower_case(method.empty() ? default_method : method),
                            .blocks = blocks_in(settings)};
  config.details = config.method;
  for (const std::string_view key : {"format", "checkpoint_format", "quant_algo", "version"}) {
    const std::string_view variant = settings.member_text(key);
    if (!variant.empty() && !is_digit(variant[0])) config.details += ", " + std::string(variant);
  }
  if (!config.method.empty() && !is_known_method(config.method)) {
    config.obstacle = "the unknown quant_method " + quote(config.method);
  }
  config.quantizes_cache =
      settings.member("kv_cache_scheme") || settings.member("kv_cache_quant_algo");
  return config;
}

std::shared_ptr<const JsonDocument> read_config(const std::string& path) {
  if (input_kind(path) != PathKind::kFile) return {};
  return std::make_shared<JsonDocument>(
      parse_python_json(read_text_file(path), "the model's configuration"));
}

std::string gptq_format_in(Json settings) {
  if (const auto marlin = settings.member("is_marlin_format"); marlin && marlin->dump() == "true")
    return "marlin";
  const std::string_view format = settings.member_text("checkpoint_format");
  return lower_case(format.empty() ? settings.member_text("format") : format);
}

QuantizationConfig config_in(const std::string& folder) {
  QuantizationConfig config;
  for (const ConfigPlace& place : kConfigPlaces) {
    // GPTQ's own file may say what config.json does not.
    const bool may_be_gptqmodel = config.method == "gptq" || config.method == "awq";
    if (config.settings && (!may_be_gptqmodel || place.method != "gptq")) continue;
    const std::string path = folder + std::string(place.file);
    try {
      const std::shared_ptr<const JsonDocument> document = read_config(path);
      const auto settings = document ? follow(document->root(), place.keys) : std::nullopt;
      if (!settings || settings->size() == 0) continue;
      if (!config.settings) {
        config = parse_settings(*settings, place.method);
        config.document = document;
        config.settings = settings;
      }
      if (config.gptq_format.empty()) config.gptq_format = gptq_format_in(*settings);
      if (config.obstacle.empty()) config.obstacle = obstacle_in(*settings);
    } catch (Error& error) {
      error.add_context(path);
      return {.fault = error};
    }
  }
  return config;
}

}  // namespace

int64_t integer_in(const std::optional<Json>& object, std::string_view key) {
  const std::optional<Json> value = object ? object->member(key) : std::nullopt;
  return value && value->type() == JsonType::kInteger ? parse_integer(value->dump()).value_or(0)
                                                      : 0;
}

const QuantizationConfig& QuantizationConfigs::beside(const std::string& file) {
  static const QuantizationConfig none;
  if (file.empty() || is_anonymous(file)) return none;
  const auto [place, is_new] = by_folder_.try_emplace(folder_of(file));
  if (is_new) place->second = config_in(place->first);
  return place->second;
}

std::optional<Shape> configured_block_size(const std::string& path) {
  QuantizationConfigs configs;
  const QuantizationConfig& config = configs.beside(path);
  if (config.fault) throw Error(*config.fault);
  return config.blocks.size() == 1 ? std::optional(config.blocks[0]) : std::nullopt;
}

}  // namespace tensorctl
