// Continues a text with GPT-2, always taking the likeliest token.
#include "examples/common/language/program.h"
#include "examples/gpt2/gpt2.h"

int main(int argc, char** argv) { return language::run_program(argc, argv, language::kGpt2); }
