#include "ferry/tests/conformance/conformance.h"

int main(int argc, char** argv) { return ferry::conformance::run(argc, argv); }
