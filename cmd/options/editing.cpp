#include "options/editing.h"

#include <fmt/core.h>

#include <algorithm>

#include "destination.h"
#include "tensorctl/text.h"

namespace tensorctl::cmd {
namespace {

// The first = that is not escaped, in square brackets, or the start of a look-ahead.
size_t find_separator(std::string_view rule) {
  bool in_brackets = false;
  for (size_t at = 0; at < rule.size(); ++at) {
    if (rule[at] == '\\') {
      ++at;
    } else if (in_brackets || rule[at] == '[') {
      in_brackets = rule[at] != ']';
    } else if (rule.substr(at).starts_with("(?=")) {
      at += 2;
    } else if (rule[at] == '=') {
      return at;
    }
  }
  // An unclosed bracket is better explained as a fault of the regular expression.
  return in_brackets ? rule.rfind('=') : rule.npos;
}

RenameRule parse_rule(const std::string& key, const std::string& text) {
  if (key == "--strip-prefix") {
    if (text.empty()) fail_usage("--strip-prefix is empty; give the text to remove");
    return prefix_rule(text);
  }
  const size_t separator = find_separator(text);
  if (separator == 0 || separator == text.npos) {
    fail_usage(fmt::format("--rename takes REGEX=TEXT, such as '^old=new', not '{}'", text));
  }
  return regex_rule(text.substr(0, separator), text.substr(separator + 1));
}

// Returns whether the key was there.
bool replace_value(std::vector<MetadataEntry>& metadata, const MetadataEntry& entry) {
  const auto found = std::find_if(metadata.begin(), metadata.end(),
                                  [&](const MetadataEntry& e) { return e.key == entry.key; });
  if (found != metadata.end()) *found = entry;
  return found != metadata.end();
}

}  // namespace

OptionGroup editing_options() {
  return {"Labels",
          {{"--rename", "REGEX=TEXT", "Replace it in names; $1 is a group (repeatable)", true},
           {"--strip-prefix", "TEXT", "Remove it from the start of names (repeatable)", true},
           {"--set-metadata", "KEY=VALUE", "Add or replace an entry (repeatable)", true}}};
}

std::vector<MetadataEntry> typed_metadata(const Arguments& arguments) {
  std::vector<MetadataEntry> metadata;
  for (const std::string& text : arguments.values("--set-metadata")) {
    const size_t separator = text.find('=');
    if (separator == 0 || separator == text.npos) {
      fail_usage(fmt::format("--set-metadata takes KEY=VALUE, not '{}'", text));
    }
    const MetadataEntry entry{text.substr(0, separator), text.substr(separator + 1)};
    if (!replace_value(metadata, entry)) metadata.push_back(entry);
  }
  return metadata;
}

Editing::Editing(const Arguments& arguments, Console& console)
    : console_(console),
      dry_run_(arguments.has("--dry-run")),
      metadata_(typed_metadata(arguments)) {
  for (const auto& [key, text] : arguments.options) {
    if (key != "--rename" && key != "--strip-prefix") continue;
    renaming_.add(parse_rule(key, text));
    rules_.push_back(fmt::format("{} '{}'", key, text));
  }
}

void Editing::apply(Part& part, const std::string& output) {
  if (!rules_.empty()) rename(part.bundle.tensors, former_[output]);
  if (!metadata_.empty()) set_metadata(part, output);
}

void Editing::rename(std::vector<Tensor>& tensors, FormerNames& former) {
  renaming_.apply(tensors, former);
  if (!dry_run_) return;
  for (const Tensor& tensor : tensors) {
    const std::string& before = former.at(tensor.name);
    if (before == tensor.name) continue;
    console_.print(printable(fmt::format("rename {} -> {}", before, tensor.name)) + "\n");
  }
}

void Editing::set_metadata(Part& part, const std::string& output) {
  if (!summary_of(part.writer->format()).keeps_metadata) {
    throw Error(ErrorKind::kUnsupported,
                fmt::format("{} has no metadata; leave out --set-metadata, or write .safetensors "
                            "or .tensor",
                            part.writer->format()),
                output == "-" ? "standard output" : output);
  }
  if (dry_run_ && seen_.empty()) {
    for (const MetadataEntry& entry : metadata_) {
      console_.print(printable(fmt::format("set {} = {}", entry.key, entry.value)) + "\n");
    }
  }
  // A pipe's later parts need not repeat the entries, but must not contradict them.
  const bool is_first = seen_.insert(part.file).second;
  for (const MetadataEntry& entry : metadata_) {
    if (!replace_value(part.bundle.metadata, entry) && is_first) {
      part.bundle.metadata.push_back(entry);
    }
  }
}

void Editing::write_notes() const {
  for (size_t i = 0; i < rules_.size(); ++i) {
    if (renaming_.matched()[i]) continue;
    console_.note(rules_[i] + " matches no name" + (i > 0 ? ", after the rules before it" : ""));
  }
}

}  // namespace tensorctl::cmd
