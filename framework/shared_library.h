// Opens a vendor's library at run time, so that one binary works with and without it.
#pragma once

#include <string>
#include <vector>

#include "ferry/framework/api.h"
#include "ferry/framework/error.h"

namespace ferry {

/// A library stays loaded for the rest of the process: its threads and callbacks may outlive us.
class FERRY_API SharedLibrary {
 public:
  /// Opens the first of `names` that loads. Otherwise throws `code`, saying that `what` is missing
  /// and what the loader said.
  SharedLibrary(const std::string& what, const std::vector<std::string>& names, ErrorCode code);

  /// Null if the library has no such symbol.
  void* find(const char* symbol) const noexcept;

  /// Sets `pointer` to the symbol, or throws the constructor's `code`.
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
