#include "ferry/framework/plugin.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <mutex>
#include <sstream>

#include "ferry/framework/detail/environment.h"
#include "ferry/framework/detail/locks.h"
#include "ferry/framework/detail/plugins.h"
#include "ferry/framework/shared_library.h"

namespace ferry {
namespace {

namespace fs = std::filesystem;

/// There is only one, so each thread can keep a single depth.
class RecursiveMutex {
 public:
  void lock() noexcept {
    if (depth()++ == 0) mutex_.lock();
  }
  void unlock() noexcept {
    if (--depth() == 0) mutex_.unlock();
  }

 private:
  static int& depth() noexcept {
    constinit thread_local int times = 0;
    return times;
  }

  detail::Mutex mutex_;
};

struct Plugins {
  RecursiveMutex mutex;  // A plug-in may open a device while it loads.
  std::map<void*, std::string> loaded;
  std::map<std::string, std::string> failures;
  bool searched = false;
};

Plugins& plugins() { return detail::the<Plugins>(); }

std::string load(const std::string& path) {
  // The system's loader would look a bare name up in places that the caller did not choose.
  if (path.find('/') == std::string::npos) {
    throw Error(ErrorCode::kInvalidArgument, "it must be a path, such as ./" + path);
  }
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) throw Error(ErrorCode::kIo, "there is no such file");
  const SharedLibrary library("it", {path}, ErrorCode::kIo);
  int (*abi)() = nullptr;
  IFramework* (*create)() = nullptr;
  library.bind(abi, "ferry_plugin_abi");
  if (abi() < 1 || abi() > kPluginAbi) {
    throw Error(ErrorCode::kUnsupported, "its ABI version is " + std::to_string(abi()) +
                                             ", and this Ferry's is " + std::to_string(kPluginAbi));
  }
  library.bind(create, "ferry_plugin_create");
  std::string& name = plugins().loaded[reinterpret_cast<void*>(create)];
  if (name.empty()) {
    const std::shared_ptr<IFramework> framework(create());
    register_backend(framework);
    name = framework->name();
  }
  return name;
}

void load_entry(const fs::path& entry) {
  if (entry.is_relative()) {
    plugins().failures[entry] = "FERRY_PLUGIN_PATH takes only absolute paths";
    return;
  }
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator it(entry, error), end; !error && it != end; it.increment(error)) {
    if (it->path().extension() == ".so") files.push_back(*it);
  }
  if (error) files = {entry};
  std::ranges::sort(files);
  for (const fs::path& file : files) {
    try {
      load_plugin(file);
    } catch (const Error&) {  // Ignored: `backends` shows it.
    }
  }
}

}  // namespace

std::string load_plugin(const std::string& path) {
  const std::lock_guard lock(plugins().mutex);
  plugins().failures.erase(path);
  try {
    return load(path);
  } catch (const std::exception& cause) {
    const auto* error = dynamic_cast<const Error*>(&cause);
    plugins().failures[path] = "cannot load the plug-in " + path + ": " + cause.what();
    throw Error(error ? error->code() : ErrorCode::kDevice, plugins().failures[path]);
  }
}

void detail::register_at_start(const char* type, std::shared_ptr<IFramework> (*create)()) noexcept {
  try {
    register_backend(create());
  } catch (const std::exception& error) {
    const std::lock_guard lock(plugins().mutex);
    plugins().failures[type] = error.what();
  }
}

std::vector<BackendInfo> detail::search_for_plugins() {
  const std::lock_guard lock(plugins().mutex);
  if (!std::exchange(plugins().searched, true)) {
    std::istringstream entries(environment("FERRY_PLUGIN_PATH"));
    for (std::string entry; std::getline(entries, entry, ':');) {
      if (!entry.empty()) load_entry(entry);
    }
  }
  std::vector<BackendInfo> failures;
  for (const auto& [path, reason] : plugins().failures) failures.push_back({path, {}, reason});
  return failures;
}

}  // namespace ferry
