// A tensor's description in JSON, as .tensor headers, the short form and sidecars have it.
#pragma once

#include "core/json.h"
#include "tensorctl/json.h"
#include "tensorctl/tensor.h"

namespace tensorctl {

// A checked description without a payload. Keys that it does not know are ignored.
Tensor read_entry(Json entry, const std::string& default_name);

// As read_entry, but an unknown key is an error: it could be a slip that changes the meaning.
Tensor read_short_form(Json header, const std::string& default_name);

// The members from "name" to "device".
JsonObject entry_members(const Tensor& tensor);

}  // namespace tensorctl
