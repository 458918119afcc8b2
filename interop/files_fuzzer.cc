// Feeds both readers with libFuzzer's input. tools/fuzz.sh builds and runs it.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "ferry/ferry.h"
#include "ferry/interop/files.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const int file = memfd_create("input", 0);
  static const std::string path = "/proc/self/fd/" + std::to_string(file);
  if (ftruncate(file, 0) != 0 || pwrite(file, data, size, 0) != static_cast<ssize_t>(size))
    std::abort();
  for (const bool is_npy : {true, false}) {
    try {
      const ferry::Checkpoint loaded = is_npy ? ferry::Checkpoint{{{"x", ferry::load_npy(path)}}}
                                              : ferry::load_safetensors(path);
      for (const auto& [name, tensor] : loaded.tensors) {
        if (tensor.clone().size_bytes() > size) std::abort();
      }
    } catch (const ferry::Error& error) {
      if (error.code() != ferry::ErrorCode::kIo) throw;
    }
  }
  return 0;
}
