#include "common/reading.h"

#include <algorithm>
#include <unordered_map>

#include "core/fail.h"
#include "core/limits.h"
#include "core/shape.h"
#include "core/strings.h"
#include "io/paths.h"

namespace tensorctl {

void check_tensor_count(size_t count) {
  if (count <= kMaxTensors) return;
  fail(ErrorKind::kLimit, "there are more tensors than the limit of {} a file; split them up",
       kMaxTensors);
}

void check_header_size(uint64_t bytes) {
  if (bytes <= kMaxHeaderBytes) return;
  fail(ErrorKind::kLimit,
       "a header of {} bytes is past the limit of 100 MB; the file is damaged, or must be split up",
       bytes);
}

void check_unique_names(const std::vector<Tensor>& tensors) {
  if (tensors.size() < 2) return;
  std::unordered_map<std::string_view, const Tensor*> seen(tensors.size());
  for (const Tensor& tensor : tensors) {
    const auto [first, is_new] = seen.try_emplace(tensor.name, &tensor);
    if (is_new) continue;
    const std::string& earlier = first->second->origin().file;
    throw Error(ErrorKind::kBadInput,
                earlier == tensor.origin().file
                    ? "the name comes twice, but names must be unique"
                    : fmt::format("the name is also in {}, but names must be unique; choose with "
                                  "--tensor or --exclude, or write each input apart with --out-dir",
                                  earlier),
                tensor.origin().file, tensor.name);
  }
}

std::string UniqueNames::claim(const std::string& name) {
  std::string unique = name;
  while (!last_suffixes_.try_emplace(unique, 0).second) {
    unique = fmt::format("{}.{}", name, ++last_suffixes_[name]);
  }
  return unique;
}

void UniqueNames::claim_all(std::vector<Tensor>& tensors) {
  std::vector<Tensor*> repeats;
  for (Tensor& tensor : tensors) {
    if (!last_suffixes_.try_emplace(tensor.name, 0).second) repeats.push_back(&tensor);
  }
  for (Tensor* tensor : repeats) tensor->name = claim(tensor->name);
}

void mark_unreadable(Tensor& tensor, std::string reason) {
  Origin origin = tensor.origin();
  origin.unreadable = std::move(reason);
  tensor.source = std::make_shared<Origin>(std::move(origin));
  tensor.payload.reset();
}

std::string path_beside(const std::string& referrer, std::string_view relative) {
  while (relative.starts_with("./")) relative.remove_prefix(2);
  const auto steps = split(relative, '/');
  if (steps[0].empty() || relative.find('\0') != relative.npos ||
      std::find(steps.begin(), steps.end(), "..") != steps.end()) {
    fail(ErrorKind::kBadInput,
         "it names the file {}, but may name only files within its own folder", quote(relative));
  }
  if (is_anonymous(referrer)) {
    fail(ErrorKind::kUsage,
         "it names the file {}, but a pipe has no folder to look in; give the path instead",
         quote(relative));
  }
  const std::string folder = folder_of(referrer);
  return (folder.empty() && relative == "-" ? "./" : folder) + std::string(relative);
}

void check_flags_agree(const Bundle& part, const Reading& reading, std::string_view format) {
  const ReadOptions& options = reading.options;
  const auto refuse = [&](std::string_view flag, const std::string& found) {
    fail(ErrorKind::kUsage, "{} contradicts the {} header, which says {}; leave it out, or {}",
         flag, format, found,
         format == "sidecar" ? "remove the sidecar" : "pass --in-format raw to ignore the header");
  };
  if (options.offset.value_or(0) != 0) refuse("--in-offset", "where the data is");
  if (options.endian && reading.endian && options.endian != reading.endian) {
    refuse("--in-endian", reading.endian == Endian::kBig ? "big" : "little");
  }
  if (!options.dtype && !options.shape) return;
  for (const Tensor& tensor : part.tensors) {
    concerning(tensor, [&] {
      if (options.dtype && *options.dtype != tensor.dtype) {
        refuse("--in-dtype", tensor.dtype.name());
      }
      const auto is = [&](const Shape& shape) {
        return fit_shape(*options.shape, element_count(shape)) == shape;
      };
      if (options.shape && !is(tensor.shape) && !is(physical_shape(tensor.shape, tensor.layout))) {
        refuse("--in-shape", to_string(tensor.shape));
      }
    });
  }
}

}  // namespace tensorctl
