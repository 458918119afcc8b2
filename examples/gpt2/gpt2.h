// The GPT-2 architecture.
#pragma once

#include "examples/common/language/model.h"

namespace language {

extern const Architecture kGpt2;

}  // namespace language
