#include "options/model_options.h"

#include <fmt/core.h>

#include "options/editing.h"
#include "tensorctl/files.h"

namespace tensorctl::cmd {
namespace {

Share parse_share(const std::string& text) {
  const size_t slash = text.find('/');
  const Share share{parse_number<std::int64_t>(text.substr(0, slash)).value_or(0),
                    parse_number<std::int64_t>(text.substr(slash + 1)).value_or(0)};
  if (slash == text.npos || share.number < 1 || share.number > share.count) {
    fail_usage(fmt::format("--part takes K/N with K from 1 to N, such as 2/8, not '{}'", text));
  }
  return share;
}

}  // namespace

OptionGroup model_options() {
  return {"Model folder (-o DIR/)",
          {{"--max-shard-size", "SIZE", "Write shards of at most this: 5GB, 500MB, 2GiB"},
           {"--part", "K/N", "Write only the shards numbered K modulo N"}}};
}

std::optional<ModelFolderOptions> model_folder_options(const Arguments& arguments) {
  if (!arguments.value("--output").value_or("").ends_with('/')) {
    for (const Option& option : model_options().options) {
      if (!arguments.has(option.names)) continue;
      fail_usage(option.names + " is for a model folder; give -o DIR/, with the slash");
    }
    return {};
  }
  ModelFolderOptions options;
  if (const auto size = arguments.value("--max-shard-size")) {
    options.max_shard_bytes = parse_size(*size);
  }
  if (const auto part = arguments.value("--part")) options.share = parse_share(*part);
  for (const MetadataEntry& entry : typed_metadata(arguments)) {
    if (entry.key == "format") options.framework = entry.value;
  }
  return options;
}

}  // namespace tensorctl::cmd
