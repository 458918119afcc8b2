// Continues a text with GPT-2, always taking the likeliest token. It shows a transformer written
// with `ferry::ops` (gpt2.cc), and a decoding step that is captured in a graph
// (../common/language/decoder.cc).
#include "examples/common/language/program.h"
#include "examples/gpt2/gpt2.h"

int main(int argc, char** argv) { return language::run_program(argc, argv, language::kGpt2); }
