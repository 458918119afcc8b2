#include "ferry/framework/shared_library.h"

#include <dlfcn.h>

namespace ferry {

SharedLibrary::SharedLibrary(const std::string& what, const std::vector<std::string>& names,
                             ErrorCode code)
    : code_(code) {
  std::string reason;
  for (const std::string& name : names) {
    handle_ = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_) {
      name_ = name;
      return;
    }
    const char* said = dlerror();
    if (reason.empty() && said) reason = said;
  }
  throw Error(code, what + " could not be loaded: " + reason);
}

void* SharedLibrary::find(const char* symbol) const noexcept { return dlsym(handle_, symbol); }

void* SharedLibrary::require(const char* symbol) const {
  void* found = find(symbol);
  if (!found) throw Error(code_, name_ + " has no symbol " + symbol);
  return found;
}

}  // namespace ferry
