// What the command line says is to change: dtypes, names and metadata.
#pragma once

#include "options/option.h"
#include "tensorctl/convert.h"
#include "tensorctl/join.h"

namespace tensorctl::cmd {

Option dtype_option(std::string help, std::optional<DType>& target);
Option overflow_option(Overflow& target);
Option axis_option(std::vector<AxisRule>& rules);
// --join or --cut.
Option pieces_option(const std::string& key, std::string help, std::vector<PiecesRule>& rules);

OptionGroup cast_options(ModelCast& cast);
OptionGroup quantize_options(ModelConversion& conversion);
OptionGroup label_options(ModelConversion& conversion);

}  // namespace tensorctl::cmd
