// Runs the suite on backends with other abilities than the built-in ones, and so through the core's
// gates, bridges and fallbacks.
#include "ferry/tests/conformance/conformance.h"
#include "tests/support/fake_backend.h"

int main(int argc, char** argv) {
  using ferry::testing::register_fake;
  using Streams = ferry::testing::FakeOptions::Streams;
  register_fake({.name = "gated", .streams = Streams::kGates, .reaches_peers = true, .pins = true});
  register_fake({.name = "hosted", .streams = Streams::kHostFunctions});
  register_fake(
      {.name = "bare", .streams = Streams::kBare, .addresses = false, .reaches_itself = false});
  return ferry::conformance::run(argc, argv);
}
