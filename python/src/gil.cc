#include "gil.h"

#include <pthread.h>
#include <unistd.h>

#include <thread>

#include "ferry/tensor/detail/binding.h"

namespace ferry::python {
namespace {

/// Python runs signal handlers on the main thread alone.
thread_local bool is_main_thread = gettid() == getpid();

thread_local bool is_uninterrupted = false;

void retake_gil(void* state) noexcept {
  in_python([&] { PyEval_RestoreThread(static_cast<PyThreadState*>(state)); });
}

void run_signal_handlers() {
  const nb::gil_scoped_acquire locked;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

bool holds_gil() noexcept {
#if PY_VERSION_HEX >= 0x030C0000
  return PyThreadState_GetDict() != nullptr;  // The stable ABI has no direct question.
#else
  // PyGILState_Check always says yes once there has been a subinterpreter.
  const PyThreadState* const holder = _PyThreadState_UncheckedGet();
  return holder && holder == PyGILState_GetThisThreadState();
#endif
}

void spare_daemon_threads() {
  static const std::terminate_handler earlier = std::set_terminate([] {
    // Python begins to end threads just before it counts as no longer initialised.
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    if (!is_main_thread && Py_IsInitialized() == 0) sleep_until_exit();
    earlier();
  });
}

}  // namespace

void sleep_until_exit() noexcept {
  while (true) pause();
}

Unlocked::Unlocked() noexcept
    : interruption_(is_main_thread && !is_uninterrupted ? run_signal_handlers : nullptr),
      state_(PyEval_SaveThread()) {}

Unlocked::~Unlocked() { retake_gil(state_); }

Uninterrupted::Uninterrupted() noexcept : outer_(std::exchange(is_uninterrupted, true)) {}

Uninterrupted::~Uninterrupted() { is_uninterrupted = outer_; }

std::shared_ptr<const void> keep_alive(nb::handle object) {
  return {object.inc_ref().ptr(), [](PyObject* kept) {
            if (Py_IsInitialized() == 0) return;
            in_python([&] {
              const PyGILState_STATE state = PyGILState_Ensure();
              Py_DECREF(kept);
              PyGILState_Release(state);
            });
          }};
}

void prepare_threads() {
  detail::set_hidden_wait(
      []() noexcept -> void* { return holds_gil() ? PyEval_SaveThread() : nullptr; }, retake_gil);
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(spare_daemon_threads));
  pthread_atfork(nullptr, nullptr, [] { is_main_thread = true; });
}

}  // namespace ferry::python
