// Continues a text with GPT-2, always taking the likeliest token.
#include "examples/language/program.h"

int main(int argc, char** argv) { return language::run_program(argc, argv, language::kGpt2); }
