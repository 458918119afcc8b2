// Continues a text with a model of the Llama architecture, always taking the likeliest token. It
// shows that a model can be larger than the device's memory budget with no code for that in
// llama.cc: the graph of a decoding step streams the weights through the device.
#include "examples/common/language/program.h"
#include "examples/llama/llama.h"

int main(int argc, char** argv) { return language::run_program(argc, argv, language::kLlama); }
