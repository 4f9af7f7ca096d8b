// What the commands that compute on models share.
#pragma once

#include <unordered_map>

#include "tensorctl/model_output.h"

namespace tensorctl {

// A model whose tensors are looked up by the names of another, which leads.
class Operand {
 public:
  // `path` may be PATH::GLOB. It is read as `lead` is, without its selection or slice; but what
  // describes raw bytes is left out if the file does not fit that.
  Operand(const std::string& path, const ModelSource& lead, const Context& context);

  const std::string& path() const { return path_; }
  const std::vector<Tensor>& tensors() const { return tensors_; }
  const Quantization& quantization() const { return quantization_; }

  // It has one tensor, which was chosen by name or is in a format of one.
  bool is_one_tensor() const { return is_one_tensor_; }

  // Throws if there is none. The part of `lead` is told which file it now needs.
  const Tensor& partner_of(const Tensor& lead, ModelPart& part) const;

 private:
  void read(const ModelSource& source, const Context& context);

  std::string path_;
  std::vector<Tensor> tensors_;
  std::unordered_map<std::string, size_t> places_;
  Quantization quantization_;
  bool is_one_tensor_ = false;
};

// `values`, with the name, the device and the file of `lead`.
Tensor in_place_of(const Tensor& lead, Tensor values);

}  // namespace tensorctl
