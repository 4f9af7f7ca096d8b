// What the dotted name of a torch module says about its place in a model.
#pragma once

#include <string>
#include <string_view>

namespace tensorctl {

// "mlp" for "mlp.fc"; empty at the top.
inline std::string parent_module(const std::string& name) {
  const size_t dot = name.rfind('.');
  return dot == name.npos ? "" : name.substr(0, dot);
}

// Where the first number that a name has between dots starts, with its dot; or npos.
inline size_t layer_number_at(std::string_view name) {
  for (size_t dot = name.find('.'); dot != name.npos; dot = name.find('.', dot + 1)) {
    const size_t end = name.find_first_not_of("0123456789", dot + 1);
    if (end != name.npos && end > dot + 1 && name[end] == '.') return dot;
  }
  return name.npos;
}

// As "layers.3.mlp" is, and neither "lm_head" nor "projector.0".
inline bool is_in_numbered_layer(const std::string& module) {
  return layer_number_at("." + module) != module.npos;
}

inline bool is_routed_expert(const std::string& module) {
  return module.find(".experts.") != module.npos;
}

}  // namespace tensorctl
