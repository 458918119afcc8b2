// Feeds the three readers with libFuzzer's input. tools/fuzz.sh builds and runs it.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <functional>

#include "ferry/ferry.h"
#include "ferry/interop/files.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  // The file has a folder of its own, since an input may be an index that names its neighbours.
  static const std::string path = [] {
    std::string folder = std::filesystem::temp_directory_path() / "ferry-fuzz-XXXXXX";
    if (!mkdtemp(folder.data())) std::abort();
    return folder + "/input";
  }();
  static const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  if (ftruncate(file, 0) != 0 || pwrite(file, data, size, 0) != static_cast<ssize_t>(size))
    std::abort();
  // The first byte would be part of a magic number, so the size chooses.
  const ferry::LoadOptions options{.copy = size % 2 == 0, .max_unpacked_bytes = 1 << 20};
  using Load = std::function<ferry::Checkpoint()>;
  for (const Load& load : std::initializer_list<Load>{
           [&] { return ferry::Checkpoint{{{"x", ferry::load_npy_with(path, options)}}}; },
           [&] { return ferry::Checkpoint{ferry::load_npz(path, options)}; },
           [&] { return ferry::load_safetensors_with(path, options); }}) {
    try {
      for (const auto& [name, tensor] : load().tensors) {
        if (tensor.clone().size_bytes() > std::max(size, options.max_unpacked_bytes)) std::abort();
      }
    } catch (const ferry::Error& error) {
      if (error.code() != ferry::ErrorCode::kIo) throw;
    }
  }
  return 0;
}
