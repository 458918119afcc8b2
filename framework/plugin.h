// Backends that register themselves: linked into a program, or in a shared library.
#pragma once

#include <memory>

#include "ferry/framework/backend.h"
#include "ferry/framework/error.h"

namespace ferry {

/// The version of the backend interfaces. Ferry loads a plug-in that was built with this version or
/// an earlier one.
inline constexpr int kPluginAbi = 1;

namespace detail {

FERRY_API void register_at_start(const char* type,
                                 std::shared_ptr<IFramework> (*create)()) noexcept;

}  // namespace detail

}  // namespace ferry

// NOLINTBEGIN(bugprone-macro-parentheses): these are definitions

/// Makes a shared library a plug-in. Write it once, outside any namespace, with your `IFramework`.
#define FERRY_PLUGIN(Framework)                                               \
  extern "C" FERRY_API int ferry_plugin_abi() { return ::ferry::kPluginAbi; } \
  extern "C" FERRY_API ::ferry::IFramework* ferry_plugin_create() { return new (Framework); }

/// Registers a backend that is linked into the program, before any static initialiser can open a
/// device. Write it once in a source file. A failure shows in `ferry::backends()`.
#define FERRY_REGISTER_BACKEND(Framework)                                                         \
  [[gnu::constructor(101)]] static void ferry_register_backend() {                                \
    ::ferry::detail::register_at_start(#Framework, []() -> std::shared_ptr<::ferry::IFramework> { \
      return std::make_shared<Framework>();                                                       \
    });                                                                                           \
  }

// NOLINTEND(bugprone-macro-parentheses)
