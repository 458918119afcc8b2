// Continues a text with a model of the Llama architecture, always taking the likeliest token.
#include "examples/language/program.h"

int main(int argc, char** argv) { return language::run_program(argc, argv, language::kLlama); }
