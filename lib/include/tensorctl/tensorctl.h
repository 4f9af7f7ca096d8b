// The whole library.
#pragma once

#include "tensorctl/context.h"
#include "tensorctl/dtype.h"
#include "tensorctl/error.h"
#include "tensorctl/files.h"
#include "tensorctl/group.h"
#include "tensorctl/layout.h"
#include "tensorctl/measure.h"
#include "tensorctl/model_folder.h"
#include "tensorctl/rename.h"
#include "tensorctl/search.h"
#include "tensorctl/select.h"
#include "tensorctl/show.h"
#include "tensorctl/tensor.h"
#include "tensorctl/text.h"
#include "tensorctl/transform.h"
