#include "core/tensor.h"

#include <algorithm>
#include <limits>

#include "core/fail.h"
#include "core/limits.h"
#include "core/shape.h"
#include "core/strings.h"

namespace tensorctl {

Device parse_device(std::string_view text) {
  const size_t colon = text.find(':');
  Device device{.type = lower_case(text.substr(0, colon))};
  const auto is_letter = [](char c) { return c >= 'a' && c <= 'z'; };
  bool valid = !device.type.empty() && device.type.size() <= 64 && is_letter(device.type[0]) &&
               std::all_of(device.type.begin(), device.type.end(),
                           [&](char c) { return is_letter(c) || is_digit(c) || c == '_'; });
  if (colon != text.npos) {
    const std::int64_t index = parse_integer(text.substr(colon + 1)).value_or(-1);
    valid = valid && index >= 0 && index <= std::numeric_limits<int>::max();
    device.index = static_cast<int>(index);
  }
  if (!valid) {
    fail(ErrorKind::kUsage, "{} is not a device; write type or type:index, such as cpu or cuda:1",
         quote(text));
  }
  return device;
}

std::string to_string(const Device& device) {
  return device.index ? device.type + ":" + std::to_string(*device.index) : device.type;
}

const Origin& Tensor::origin() const {
  static const Origin unknown;
  return source ? *source : unknown;
}

Origin& Tensor::own_origin() {
  const auto copy = std::make_shared<Origin>(origin());
  source = copy;
  return *copy;
}

std::int64_t Tensor::nbytes() const { return array_bytes(dtype, physical_shape(shape, layout)); }

std::int64_t checked_nbytes(const Tensor& tensor) {
  return with_error_context(tensor, [&] {
    if (tensor.name.size() > kMaxNameBytes) {
      fail(ErrorKind::kLimit, "a name of {} bytes is past the limit of {}", tensor.name.size(),
           kMaxNameBytes);
    }
    if (tensor.dtype.block() > 1 && !tensor.layout.is_row_major()) {
      fail(ErrorKind::kUnsupported, "{} comes in blocks and is always row-major, never {}",
           tensor.dtype.name(), tensor.layout.tag());
    }
    return tensor.nbytes();
  });
}

const std::shared_ptr<const Payload>& payload_of(const Tensor& tensor) {
  if (tensor.payload) return tensor.payload;
  const std::string& reason = tensor.origin().unreadable;
  throw error_with(ErrorKind::kUnsupported,
                   say("its data cannot be read ({}); leave it out with `ModelSource::exclude`",
                       reason.empty() ? "it has no payload" : reason),
                   tensor.origin().file, tensor.name);
}

}  // namespace tensorctl
