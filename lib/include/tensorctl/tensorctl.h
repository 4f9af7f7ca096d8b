// The whole library.
#pragma once

#include "tensorctl/error.h"
#include "tensorctl/files.h"
#include "tensorctl/measure.h"
#include "tensorctl/quantization.h"
#include "tensorctl/search.h"
#include "tensorctl/select.h"
#include "tensorctl/show.h"
#include "tensorctl/tensor.h"
#include "tensorctl/text.h"
#include "tensorctl/transform.h"
