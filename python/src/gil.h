// Releasing and retaking the GIL, also while the interpreter is shutting down.
//
// Before 3.14, Python ends a daemon thread that asks for the GIL during shutdown by unwinding its
// stack. That aborts the process at the first `noexcept` function. So wherever this module may ask
// for the GIL, it catches the unwinding and lets the thread sleep until the process ends. A
// terminate handler does the same where nanobind asks, as when it converts an argument.
#pragma once

#include <cxxabi.h>
#include <nanobind/nanobind.h>

#include <memory>

#include "ferry/framework/detail/interruption.h"

namespace ferry::python {

namespace nb = nanobind;

[[noreturn]] void sleep_until_exit() noexcept;

/// For an `action` that runs Python code, or takes the GIL.
template <class Action>
auto in_python(const Action& action) {
  try {
    return action();
  } catch (const abi::__forced_unwind&) {
    sleep_until_exit();
  }
}

/// Calls a function of one of the package's modules, such as "ferry._numpy".
template <class... Arguments>
nb::object call_helper(const char* module, const char* function, Arguments&&... arguments) {
  return in_python([&]() -> nb::object {
    return nb::module_::import_(module).attr(function)(std::forward<Arguments>(arguments)...);
  });
}

/// Releases the GIL for a scope. On the main thread, Ctrl-C ends the waits within it.
class Unlocked {
 public:
  Unlocked() noexcept;
  ~Unlocked();
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;

 private:
  detail::Interruption interruption_;
  PyThreadState* state_;
};

/// Leaves signals for later, in a destructor, which could not pass their exceptions on.
class Uninterrupted {
 public:
  Uninterrupted() noexcept;
  ~Uninterrupted();
  Uninterrupted(const Uninterrupted&) = delete;
  Uninterrupted& operator=(const Uninterrupted&) = delete;

 private:
  bool outer_;
};

using WithoutGil = nb::call_guard<Unlocked>;

template <class Action>
auto without_gil(const Action& action) {
  const Unlocked unlocked;
  return action();
}

/// A reference that any thread may drop, with or without the GIL.
std::shared_ptr<const void> keep_alive(nb::handle object);

/// Call it once, as the module is imported.
void prepare_threads();

}  // namespace ferry::python
