// The Llama architecture.
#pragma once

#include "examples/common/language/model.h"

namespace language {

extern const Architecture kLlama;

}  // namespace language
