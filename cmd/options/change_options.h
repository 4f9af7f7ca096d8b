// What the command line says is to change: dtypes, names and metadata.
#pragma once

#include "options/option.h"
#include "tensorctl/convert.h"

namespace tensorctl::cmd {

OptionGroup cast_options(ModelCast& cast);
OptionGroup quantize_options(ModelConversion& conversion);
OptionGroup label_options(ModelConversion& conversion);

}  // namespace tensorctl::cmd
