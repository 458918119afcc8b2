// Runs the baselines that are written in Python. The programs embed their text.
#pragma once

#include <string>

namespace compare {

/// What python3 prints when it runs `script`, which may import cuda_graph.py. `arguments` is the
/// rest of a shell command, so it may also redirect the errors.
std::string output_of_python(const char* script, const std::string& arguments);

}  // namespace compare
