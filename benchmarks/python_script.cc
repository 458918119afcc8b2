#include "benchmarks/python_script.h"

#include <cstdlib>

#include "benchmarks/table.h"

namespace compare {

std::string output_of_python(const char* script, const std::string& arguments) {
  constexpr char kModule[] =
#include "benchmarks/cuda_graph.py.inc"
      ;
  setenv("FERRY_BASELINES", script, 1);
  setenv("FERRY_CUDA_GRAPH", kModule, 1);
  // torch.compile reads the source of what it compiles, so the script must be in a file.
  return output_of(R"(folder=$(mktemp -d) || exit
printenv FERRY_BASELINES >"$folder/baseline.py"
printenv FERRY_CUDA_GRAPH >"$folder/cuda_graph.py"
python3 "$folder/baseline.py" )" +
                   arguments + R"(; rm -rf "$folder")");
}

}  // namespace compare
