#include "ferry/framework/registry.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdlib>
#include <map>
#include <mutex>

#include "ferry/framework/backend.h"
#include "ferry/framework/detail/locks.h"
#include "ferry/framework/detail/plugins.h"
#include "ferry/framework/error.h"

namespace ferry {
namespace {

using Frameworks = std::map<std::string, std::shared_ptr<IFramework>>;

struct Registry {
  detail::Mutex mutex;  // Never held while a backend runs.
  Frameworks frameworks;
  std::map<std::pair<std::string, int>, Device> devices;
};

// Never destroyed: tensors may outlive main, and drivers may have shut down by then.
Registry& registry() { return detail::the<Registry>(); }

Frameworks frameworks() {
  const std::lock_guard lock(registry().mutex);
  return registry().frameworks;
}

std::shared_ptr<IFramework> find_framework(const std::string& name) {
  if (const Frameworks linked = frameworks(); linked.contains(name)) return linked.at(name);
  const std::vector<BackendInfo> failures = detail::search_for_plugins();
  std::string known;
  for (const auto& [candidate, framework] : frameworks()) {
    if (candidate == name) return framework;
    known += (known.empty() ? "" : ", ") + candidate;
  }
  for (const BackendInfo& failure : failures) known += "; " + failure.reason;
  throw Error(ErrorCode::kNoDevice,
              "there is no backend named '" + name + "'; the backends are " + known);
}

Device open_device(const std::string& backend, int id) {
  auto& devices = registry().devices;
  const std::pair key(backend, id);
  {
    const std::lock_guard lock(registry().mutex);
    if (const auto found = devices.find(key); found != devices.end()) return found->second;
  }
  const Device device = make_device(find_framework(backend)->open(id));
  const std::lock_guard lock(registry().mutex);
  return devices.try_emplace(key, device).first->second;
}

Device open_named(std::string_view name) {
  const std::size_t colon = name.find(':');
  int id = 0;
  if (colon != std::string_view::npos) {
    const char* last = name.data() + name.size();
    const auto [end, error] = std::from_chars(name.data() + colon + 1, last, id);
    if (error != std::errc() || end != last || id < 0) {
      throw Error(ErrorCode::kInvalidArgument,
                  "'" + std::string(name) + "' is not a device name; one looks like 'cuda:0'");
    }
  }
  try {
    return open_device(std::string(name.substr(0, colon)), id);
  } catch (const Error& error) {
    throw Error(error.code(), "cannot open '" + std::string(name) + "': " + error.what());
  }
}

Device open_best() {
  std::vector<Hardware> present;
  for (const BackendInfo& backend : backends()) {
    present.insert(present.end(), backend.hardware.begin(), backend.hardware.end());
  }
  std::ranges::stable_sort(present, std::greater(), &Hardware::type);
  for (const Hardware& hardware : present) {
    // Any other way to the CPU would only add copies.
    if (hardware.type <= HardwareType::kCpu) break;
    try {
      return open_device(hardware.backend, hardware.id);
    } catch (const Error&) {  // Ignored: a card that is busy or too old is not the best present.
    }
  }
  return open_named("native");
}

}  // namespace

void register_backend(std::shared_ptr<IFramework> framework) {
  if (!framework) throw Error(ErrorCode::kInvalidArgument, "register_backend: the backend is null");
  const std::string name = framework->name();
  const auto allowed = [](unsigned char c) { return std::isalnum(c) || c == '_' || c == '-'; };
  if (name.empty() || name == "auto" || !std::ranges::all_of(name, allowed)) {
    throw Error(ErrorCode::kInvalidArgument, "'" + name + "' cannot be the name of a backend");
  }
  const std::lock_guard lock(registry().mutex);
  if (!registry().frameworks.try_emplace(name, std::move(framework)).second) {
    throw Error(ErrorCode::kInvalidArgument, "the backend name '" + name + "' is already taken");
  }
}

std::vector<BackendInfo> backends() {
  const std::vector<BackendInfo> failures = detail::search_for_plugins();
  std::vector<BackendInfo> all;
  for (const auto& [name, framework] : frameworks()) {
    BackendInfo& info = all.emplace_back(BackendInfo{name, {}, {}});
    try {
      info.hardware = framework->hardware();
      if (info.hardware.empty()) info.reason = "it found no device";
    } catch (const std::exception& error) {
      info.reason = error.what();
    }
  }
  all.insert(all.end(), failures.begin(), failures.end());
  return all;
}

Device open(std::string_view name) {
  if (name != "auto") return open_named(name);
  const char* chosen = std::getenv("FERRY_DEVICE");
  if (!chosen || !*chosen || chosen == name) return open_best();
  try {
    return open_named(chosen);
  } catch (const Error& error) {
    throw Error(error.code(), std::string("FERRY_DEVICE: ") + error.what());
  }
}

}  // namespace ferry
