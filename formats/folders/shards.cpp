#include "folders/shards.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <unordered_set>

#include "common/reading.h"
#include "core/fail.h"
#include "core/json.h"

#include "core/limits.h"
#include "core/strings.h"
#include "detect.h"
#include "store/json_file.h"
#include "store/store.h"

namespace tensorctl {
namespace {

constexpr std::string_view kPattern = "-00000-of-00000";
constexpr size_t kMostMissingReported = 100;

InputFile shard(const std::string& path, std::string_view needed_by) {
  InputFile file{.path = path};
  if (input_kind(path) == PathKind::kMissing) {
    file.fault.emplace(ErrorKind::kBadInput,
                       fmt::format("this shard is missing, but {} needs it; download it, or name "
                                   "the other files one by one",
                                   needed_by),
                       path);
  }
  return file;
}

// The index is read again only for a shard that has more than it was said to, which is rare.
std::function<bool(const std::string&)> lazy_index(const std::string& path) {
  struct Names {
    std::once_flag once;
    std::unordered_set<std::string> all;
  };
  return [path, names = std::make_shared<Names>()](const std::string& name) {
    std::call_once(names->once, [&] {
      for (const InputFile& file : shards_of_index(path)) {
        names->all.insert(file.promised.begin(), file.promised.end());
      }
    });
    return names->all.contains(name);
  };
}

}  // namespace

std::string ShardName::with_number(int64_t other) const {
  return fmt::format("{}-{:05}-of-{:05}{}", before, other, count, after);
}

std::optional<ShardName> parse_shard_name(const std::string& path) {
  const size_t middle = path.rfind("-of-");
  if (middle == path.npos || middle < 6 || path.find('/', middle) != path.npos) return {};
  const size_t start = middle - 6;
  const std::string_view found = std::string_view(path).substr(start, kPattern.size() + 1);
  const auto fits = [](char wanted, char c) { return wanted == '0' ? is_digit(c) : wanted == c; };
  if (found.size() <= kPattern.size() || is_digit(found.back()) ||
      !std::equal(kPattern.begin(), kPattern.end(), found.begin(), fits)) {
    return {};
  }
  return ShardName{path.substr(0, start), parse_integer(found.substr(1, 5)).value(),
                   parse_integer(found.substr(10, 5)).value(),
                   path.substr(start + kPattern.size())};
}

std::vector<InputFile> shards_of_set(const ShardName& name) {
  // Most writers count from 1, and a few from 0.
  const int64_t first = input_kind(name.with_number(0)) == PathKind::kMissing ? 1 : 0;
  const bool one_more =
      first == 0 && input_kind(name.with_number(name.count)) != PathKind::kMissing;
  std::vector<InputFile> files;
  size_t missing = 0;
  for (int64_t i = 0; i < name.count + (one_more ? 1 : 0); ++i) {
    InputFile file = shard(name.with_number(first + i), fmt::format("its set of {}", name.count));
    if (!file.fault || ++missing <= kMostMissingReported) files.push_back(std::move(file));
  }
  return files;
}

bool is_index_name(const std::string& path) {
  return path.ends_with(".json") && name_of(path).find(".index.") != path.npos;
}

std::optional<std::string> shard_set_of(const std::string& path) {
  const std::optional<ShardName> name = parse_shard_name(path);
  return name ? std::optional(name->with_number(0)) : std::nullopt;
}

std::vector<InputFile> shards_of_index(const std::string& path) {
  return with_error_context(path, {}, [&] {
    const std::unique_ptr<Source> source = open_source(path);
    if (!source->at_end()) refuse_impostor(source->peek(kHeadBytes));
    const JsonDocument index = read_json_file(*source, "the shard index");
    std::map<std::string, std::vector<std::string>, decltype(&natural_less)> names(natural_less);
    const Json map = index.root().get("weight_map");
    check_tensor_count(map.size());
    map.for_each_member("'weight_map'", [&](std::string_view name, Json file) {
      names[path_beside(path, file.string("a shard's name"))].emplace_back(name);
    });
    if (names.empty()) {
      fail(ErrorKind::kBadInput, "the shard index names no shard; download it again");
    }
    std::vector<InputFile> files;
    size_t missing = 0;
    const auto is_indexed = lazy_index(path);
    for (auto& [shard_path, tensors] : names) {
      InputFile file = shard(shard_path, path);
      file.promised = std::move(tensors);
      file.index = name_of(path);
      file.is_indexed = is_indexed;
      if (!file.fault || ++missing <= kMostMissingReported) files.push_back(std::move(file));
    }
    return files;
  });
}

void check_index_survives(const std::string& path, const std::vector<Tensor>& tensors) {
  const std::optional<ShardName> name = parse_shard_name(path);
  const std::string index = name ? name->before + name->after + ".index.json" : "";
  if (input_kind(index) != PathKind::kFile || input_kind(path) != PathKind::kFile) return;
  std::unordered_set<std::string_view> names;
  for (const Tensor& tensor : tensors) names.insert(tensor.name);
  for (const InputFile& file : shards_of_index(index)) {
    if (name_of(file.path) != name_of(path)) continue;
    for (const std::string& promised : file.promised) {
      if (names.contains(promised)) continue;
      fail(ErrorKind::kUsage,
           "{} places {} in this shard, so without it the model would no longer open; name the "
           "folder as the input and as `ModelOutput::folder`, which rewrites the index too",
           name_of(index), quote(promised));
    }
  }
}

}  // namespace tensorctl
