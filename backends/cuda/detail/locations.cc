#include "ferry/backends/cuda/detail/locations.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <mutex>
#include <sstream>
#include <string_view>

namespace ferry::cuda::detail {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

/// What `folder` has whose name starts with `prefix`, in reverse order, so that cuda-12.9 comes
/// before cuda-12.4.
Paths children(const fs::path& folder, std::string_view prefix = {}) {
  Paths found;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (entry->path().filename().string().starts_with(prefix)) found.push_back(entry->path());
  }
  std::ranges::sort(found, std::greater());
  return found;
}

/// The folders that a variable lists. Relative ones are left out: they would make Ferry load code
/// from wherever the program happens to be started.
Paths folders_in(const char* variable) {
  const char* value = secure_getenv(variable);
  std::istringstream list(value ? value : "");
  Paths folders;
  for (std::string folder; std::getline(list, folder, ':');) {
    if (folder.starts_with('/')) folders.emplace_back(folder);
  }
  return folders;
}

std::mutex python_path_mutex;
// Never destroyed, because another thread may open a library while the process exits.
Paths* python_path = nullptr;

/// Where pip may have put NVIDIA's wheels.
Paths package_folders() {
  Paths folders = folders_in("PYTHONPATH");
  if (const std::lock_guard lock(python_path_mutex); python_path)
    folders.insert(folders.begin(), python_path->begin(), python_path->end());
  // If Ferry is itself an installed package, this finds its environment, activated or not.
  Dl_info self{};
  if (dladdr(reinterpret_cast<void*>(&toolkit_roots), &self) != 0 && self.dli_fname) {
    for (fs::path up = self.dli_fname; up.is_absolute() && up.has_relative_path();
         up = up.parent_path()) {
      if (up.filename() == "site-packages" || up.filename() == "dist-packages")
        folders.push_back(up);
    }
  }
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    for (const fs::path& environment : folders_in(variable)) {
      for (const fs::path& python : children(environment / "lib", "python3"))
        folders.push_back(python / "site-packages");
    }
  }
  return folders;
}

}  // namespace

void set_python_path(const std::vector<std::string>& folders) {
  const std::lock_guard lock(python_path_mutex);
  if (!python_path) python_path = new Paths;
  python_path->assign(folders.begin(), folders.end());
  std::erase_if(*python_path, [](const fs::path& folder) { return folder.is_relative(); });
}

std::vector<std::string> toolkit_roots() {
  std::vector<std::string> roots;
  // Each only once: the list is part of the kernel cache's key, which should not depend on whether
  // an environment is activated.
  const auto add = [&](const Paths& more) {
    for (const fs::path& root : more) {
      if (std::ranges::find(roots, root.native()) == roots.end()) roots.push_back(root);
    }
  };
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"}) add(folders_in(variable));
  for (const fs::path& packages : package_folders()) {
    // CUDA 13's wheels share nvidia/cu13. CUDA 12's have a folder each, such as nvidia/cublas.
    add(children(packages / "nvidia"));
    if (is_there(packages / "cutensor")) add({packages / "cutensor"});
  }
  add({"/usr/local/cuda"});
  add(children("/usr/local", "cuda-"));
  return roots;
}

std::vector<std::string> include_folders(const std::string& nvrtc) {
  const fs::path own = fs::path(nvrtc).parent_path().parent_path();
  Paths roots{own};
  if (own.filename() == "cuda_nvrtc") roots.push_back(own.parent_path() / "cuda_runtime");
  for (const std::string& root : toolkit_roots()) roots.emplace_back(root);

  for (const fs::path& root : roots) {
    Paths bases = children(root / "targets");  // Where conda keeps the headers.
    bases.insert(bases.begin(), root);
    for (const fs::path& base : bases) {
      if (!is_there(base / "include/cuda_fp16.h")) continue;
      std::vector<std::string> folders{base / "include", base / "include/cccl"};
      if (base.filename() == "cuda_runtime") {  // CUDA 12's wheels spread them over three.
        folders.push_back(base.parent_path() / "cuda_cccl/include");
        folders.push_back(base.parent_path() / "cuda_nvcc/include");
      }
      return folders;
    }
  }
  return {};
}

}  // namespace ferry::cuda::detail
