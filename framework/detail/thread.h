// Starting the library's threads.
#pragma once

#include <system_error>
#include <thread>
#include <utility>

#include "ferry/framework/error.h"

namespace ferry::detail {

/// Nothing joins it, so that no destructor waits at exit. Throws `kDevice` if the system refuses.
template <class Function>
void start_thread(Function&& function) {
  try {
    std::thread(std::forward<Function>(function)).detach();
  } catch (const std::system_error& error) {
    throw Error(ErrorCode::kDevice, std::string("cannot start a thread: ") + error.what());
  }
}

}  // namespace ferry::detail
