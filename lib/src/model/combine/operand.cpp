#include "model/combine/operand.h"

#include <algorithm>

#include "core/fail.h"
#include "core/strings.h"
#include "store/store.h"

namespace tensorctl {

Operand::Operand(const std::string& path, const ModelSource& lead, const Context& context) {
  const PathAndGlob named = split_path_and_glob(path);
  path_ = named.path;
  ModelSource source{.paths = {path_}, .read = lead.read, .dequantize = lead.dequantize};
  if (named.glob) source.include = {*named.glob};
  source.read.keeps_tree = false;
  try {
    read(source, context);
  } catch (const Error& refusal) {
    const ReadOptions& given = lead.read;
    const bool describes_bytes =
        !given.format.empty() || given.dtype || given.shape || given.offset || given.endian;
    if (!describes_bytes || path_ == "-" || input_kind(path_) == PathKind::kOther) throw;
    source.read = {.expand = given.expand, .consolidate = given.consolidate};
    try {
      read(source, context);
    } catch (const Error&) {
      throw Error(refusal);
    }
  }
}

void Operand::read(const ModelSource& source, const Context& context) {
  ModelReader reader(source, {.finds_quantization = !source.dequantize}, context);
  ModelBatch parts = reader.read_all();
  tensors_ = merge_parts(parts).tensors;
  for (size_t i = 0; i < tensors_.size(); ++i) places_[tensors_[i].name] = i;
  quantization_ = reader.quantization();
  is_one_tensor_ = tensors_.size() == 1 &&
                   (!source.include.empty() || !format_summary(parts[0].format).many_tensors);
}

const Tensor& Operand::partner_of(const Tensor& lead, ModelPart& part) const {
  const auto place = places_.find(lead.name);
  if (!is_one_tensor_ && place == places_.end()) {
    throw error_with(
        ErrorKind::kUsage,
        say("{} has no tensor of this name; pass it through with `CastRules::keep`, or leave it "
            "out with `ModelSource::exclude`{}",
            path_,
            tensors_.size() == 1 ? fmt::format("; for its one tensor, write {}",
                                               quote(path_ + "::" + tensors_[0].name))
                                 : ""),
        lead.origin().file, lead.name);
  }
  const Tensor& partner = tensors_[is_one_tensor_ ? 0 : place->second];
  require_not_a_piece(partner);
  part.bundle.borrowed_files.insert(partner.origin().file);
  return partner;
}

Tensor in_place_of(const Tensor& lead, Tensor values) {
  values.name = lead.name;
  values.device = lead.device;
  values.source = lead.source;
  if (lead.origin().alias_of) values.own_origin().alias_of.reset();
  return values;
}

void require_not_a_piece(const Tensor& tensor) {
  if (!tensor.origin().piece) return;
  throw error_with(ErrorKind::kUnsupported,
                   say("this is one rank's piece of {}; name the folder, and pass "
                       "`ReadOptions::consolidate`",
                       tensor.origin().piece->checkpoint),
                   tensor.origin().file, tensor.name);
}

}  // namespace tensorctl
