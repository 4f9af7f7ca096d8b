#include "options/change_options.h"

#include <fmt/core.h>

#include "tensorctl/metadata.h"

namespace tensorctl::cmd {
namespace {

// The first = that is not escaped, in square brackets, or the start of a look-around.
size_t find_separator(std::string_view rule) {
  bool in_brackets = false;
  for (size_t at = 0; at < rule.size(); ++at) {
    if (rule[at] == '\\') {
      ++at;
    } else if (in_brackets || rule[at] == '[') {
      in_brackets = rule[at] != ']';
    } else if (rule.substr(at).starts_with("(?=") || rule.substr(at).starts_with("(?<=")) {
      at = rule.find('=', at);
    } else if (rule[at] == '=') {
      return at;
    }
  }
  // An unclosed bracket is better explained as a fault of the regular expression.
  return in_brackets ? rule.rfind('=') : rule.npos;
}

NamedRule parse_rename(const std::string& text) {
  const size_t separator = find_separator(text);
  if (separator == 0 || separator == text.npos) {
    fail_usage(fmt::format("--rename takes REGEX=TEXT, such as '^old=new', not '{}'", text));
  }
  return {fmt::format("--rename '{}'", text),
          regex_rule(text.substr(0, separator), text.substr(separator + 1))};
}

NamedRule parse_prefix(const std::string& text) {
  if (text.empty()) fail_usage("--strip-prefix is empty; give the text to remove");
  return {fmt::format("--strip-prefix '{}'", text), prefix_rule(text)};
}

MetadataEntry split_entry(const std::string& text, std::string_view usage) {
  const size_t separator = text.find('=');
  if (separator == 0 || separator == text.npos)
    fail_usage(fmt::format("{}, not '{}'", usage, text));
  return {text.substr(0, separator), text.substr(separator + 1)};
}

// The key may end with a type, as in "llama.block_count:u32".
void add_entry(ModelConversion& conversion, MetadataEntry entry) {
  const size_t colon = entry.key.rfind(':');
  const auto type = colon == entry.key.npos || colon == 0
                        ? std::nullopt
                        : parse_metadata_type(entry.key.substr(colon + 1));
  if (type) {
    entry.key.resize(colon);
    conversion.metadata_types[entry.key] = *type;
  }
  conversion.metadata.push_back(std::move(entry));
}

QuantizeRule parse_quantize(const std::string& text) {
  const size_t separator = text.rfind('=');
  return {separator == text.npos ? "*" : text.substr(0, separator), text.substr(separator + 1)};
}

template <typename Item>
auto appending(std::vector<Item>& target, Item (*parse)(const std::string&)) {
  return [&target, parse](const std::string& text) { target.push_back(parse(text)); };
}

}  // namespace

Option dtype_option(std::string help, std::optional<DType>& target) {
  return parsed_option("--dtype", "DTYPE", std::move(help), target,
                       [](const std::string& name) { return parse_dtype(name); });
}

Option overflow_option(Overflow& target) {
  return choice_option<Overflow>("--overflow", "POLICY", "error (default), saturate or allow",
                                 target, {"error", "saturate", "allow"});
}

Option axis_option(std::vector<AxisRule>& rules) {
  const auto store = [&rules](const std::string& text) {
    const size_t separator = text.rfind('=');
    const auto axis = parse_number<std::int64_t>(text.substr(separator + 1));
    if (!axis || separator == 0)
      fail_usage(fmt::format("--axis takes N or GLOB=N, not '{}'", text));
    // A plain number is for all the rest, wherever it is typed.
    const bool has_default = !rules.empty() && rules.back().pattern == "*";
    if (separator == text.npos && has_default) fail_usage("--axis N is given twice; keep one");
    rules.insert(rules.end() - (has_default ? 1 : 0),
                 {separator == text.npos ? "*" : text.substr(0, separator), *axis});
  };
  return {"--axis", "N", "Default: 0; or GLOB=N for some tensors (repeatable)", store, true};
}

Option pieces_option(const std::string& key, std::string help, std::vector<PiecesRule>& rules) {
  const bool joins = key == "--join";
  const std::string form = joins ? "PIECES=WHOLE" : "WHOLE=PIECES";
  const auto store = [=, &rules](const std::string& text) {
    const MetadataEntry sides = split_entry(text, key + " takes " + form);
    rules.push_back(joins ? PiecesRule{sides.key, sides.value}
                          : PiecesRule{sides.value, sides.key});
  };
  return {key, form, std::move(help), store, true};
}

OptionGroup cast_options(ModelCast& cast) {
  return {
      "Casting",
      {dtype_option("Cast the values ('tensorctl dtypes' lists them)", cast.to),
       overflow_option(cast.overflow),
       list_option("--keep", "GLOB", "Do not cast these tensors (repeatable)", cast.rules.keep),
       flag("--cast-all", "Also cast scalars and tensors of other kinds", cast.rules.cast_all)}};
}

OptionGroup quantize_options(ModelConversion& conversion) {
  return {"Casting",
          {{"--quantize", "SCHEME", "fp8, int8, q4_k ...; or GLOB=SCHEME (repeatable)",
            appending(conversion.quantize, parse_quantize), true, quantize_schemes()}}};
}

OptionGroup label_options(ModelConversion& conversion) {
  const auto set = [&conversion](const std::string& text) {
    add_entry(conversion, split_entry(text, "--set-metadata takes KEY=VALUE"));
  };
  const auto set_from_file = [&conversion](const std::string& text) {
    const MetadataEntry named = split_entry(text, "--set-metadata-file takes KEY=PATH");
    add_entry(conversion, {named.key, read_text_file(named.value)});
  };
  return {"Labels",
          {parsed_option("--device", "DEVICE", "Label the tensors with it: cpu, cuda:1 ...",
                         conversion.device, parse_device),
           {"--rename", "REGEX=TEXT", "Replace it in names; $1 is a group (repeatable)",
            appending(conversion.renames, parse_rename), true},
           {"--strip-prefix", "TEXT", "Remove it from the start of names (repeatable)",
            appending(conversion.renames, parse_prefix), true},
           {"--set-metadata", "KEY=VALUE", "Add or replace an entry (repeatable)", set, true},
           {"--set-metadata-file", "KEY=PATH", "The same, with a file's text (repeatable)",
            set_from_file, true},
           list_option("--drop-metadata", "GLOB", "Remove these entries (repeatable)",
                       conversion.drop_metadata)}};
}

}  // namespace tensorctl::cmd
