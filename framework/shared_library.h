// Opens a vendor's library at run time, so that one binary works with and without it.
#pragma once

#include <string>
#include <vector>

#include "ferry/framework/api.h"
#include "ferry/framework/error.h"

namespace ferry {

/// A library opened with `dlopen`. It stays loaded for the rest of the process, because its threads
/// and callbacks may outlive this object. No member waits for a device.
class FERRY_API SharedLibrary {
 public:
  /// Opens the first of `names` that loads. If none does, throws an `Error` with `code`, whose
  /// message has `what` and the loader's reason.
  SharedLibrary(const std::string& what, const std::vector<std::string>& names, ErrorCode code);

  /// The address of `symbol`, or null if the library has no such symbol.
  void* find(const char* symbol) const noexcept;

  /// Sets `pointer` to the address of `symbol`. If there is no such symbol, throws an `Error` with
  /// the `code` that the constructor was given.
  template <class T>
  void bind(T*& pointer, const char* symbol) const {
    pointer = reinterpret_cast<T*>(require(symbol));
  }

 private:
  void* require(const char* symbol) const;

  void* handle_ = nullptr;
  std::string name_;
  ErrorCode code_;
};

}  // namespace ferry
