#include "tensor/entry.h"

#include <algorithm>
#include <array>

#include "common/reading.h"
#include "core/fail.h"
#include "core/strings.h"
#include "core/tensor.h"

namespace tensorctl {
namespace {

enum class Form { kFull, kShort };

// A header holds a tag. The short form, which people write, also takes any layout name.
Layout read_layout(std::string_view text, const Shape& shape, Form form) {
  // Unlike a typed tag, a stored one may be longer than the rank.
  const bool padded_tag = shape.size() < 4 && text.size() > 4 && is_digit(text[4]) &&
                          text.find_first_not_of("abcdABCD") == 4;
  if (form == Form::kFull || padded_tag) return Layout::from_tag(text);
  const LayoutName name(text);
  const std::optional<Layout> layout = name.for_rank(shape.size());
  if (!layout) {
    fail(ErrorKind::kBadInput, "the layout {} needs {}, but the shape is {}", quote(text),
         name.ranks(), to_string(shape));
  }
  return *layout;
}

Tensor read_description(Json entry, const std::string& default_name, Form form) {
  const auto name = entry.find("name");
  Tensor tensor{.name = name ? std::string(name->string("'name'")) : default_name};
  validating(tensor.name, [&] {
    const auto bits = entry.find("bits");
    const auto block = entry.find("block");
    tensor.dtype = parse_dtype(entry.get("dtype").string("'dtype'"),
                               bits ? std::optional(bits->count("'bits'")) : std::nullopt,
                               block ? block->count("'block'") : 1);
    tensor.shape = entry.get("shape").shape("'shape'");
    const auto layout = entry.find("layout");
    tensor.layout = layout ? read_layout(layout->string("'layout'"), tensor.shape, form)
                           : Layout::row_major(tensor.shape.size());
    if (const auto device = entry.find("device")) {
      tensor.device = parse_device(device->string("'device'"));
    }
    checked_nbytes(tensor);
  });
  return tensor;
}

}  // namespace

Tensor read_entry(Json entry, const std::string& default_name) {
  return read_description(entry, default_name, Form::kFull);
}

Tensor read_short_form(Json header, const std::string& default_name) {
  constexpr std::array<std::string_view, 6> kKeys = {"dtype",  "shape",  "name",
                                                     "layout", "device", "bits"};
  header.for_each_member("the header", [&](std::string_view key, Json) {
    if (std::find(kKeys.begin(), kKeys.end(), key) != kKeys.end()) return;
    fail(
        ErrorKind::kBadInput,
        "this JSON is no tensor header, for it has the key {}; the short form has dtype and shape, "
        "and may have name, layout, device and bits",
        quote(key));
  });
  return read_description(header, default_name, Form::kShort);
}

JsonObject entry_members(const Tensor& tensor) {
  return JsonObject()
      .text("name", tensor.name)
      .text("dtype", tensor.dtype.name())
      .number("bits", tensor.dtype.bits())
      .json("shape", to_string(tensor.shape))
      .text("layout", tensor.layout.tag())
      .text("device", to_string(tensor.device));
}

}  // namespace tensorctl
