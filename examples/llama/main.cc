// Continues a text with a model of the Llama architecture, always taking the likeliest token.
#include "examples/common/language/program.h"
#include "examples/llama/llama.h"

int main(int argc, char** argv) { return language::run_program(argc, argv, language::kLlama); }
