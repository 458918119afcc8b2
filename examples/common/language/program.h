// The command line that `gpt2` and `llama` share.
#pragma once

#include <memory>

#include "examples/common/language/model.h"

namespace language {

/// Throws `kIo`, naming the file and the option or parameter that is wrong.
std::unique_ptr<Model> load_model(const std::filesystem::path& folder,
                                  const Architecture& architecture);

/// Continues a text, always taking the likeliest token. Returns the exit status.
int run_program(int argc, char** argv, const Architecture& architecture);

}  // namespace language
