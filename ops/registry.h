// Which code runs an operation on which backend.
//
// Here an `Operation` is a struct of checked arguments with a unique
// `static constexpr char kName[]`. Ferry's own are in primitives.h, and docs/building-a-library.md
// shows how to define another.
#pragma once

#include <functional>
#include <string>
#include <utility>

#include "ferry/framework/api.h"
#include "ferry/framework/device.h"

namespace ferry::ops {

namespace detail {

class Implementations;
using Erased = std::function<bool(const Stream&, const void*)>;

FERRY_API Implementations& implementations_of(const char* operation);
FERRY_API void add(Implementations& list, std::string backend, Erased function);
FERRY_API bool try_run(Implementations& list, const Stream& stream, const void* arguments);
FERRY_API void run_on_host(Implementations& list, const Stream& stream, const void* arguments);

template <class Operation>
Implementations& implementations() {
  static Implementations& list = implementations_of(Operation::kName);
  return list;
}

}  // namespace detail

/// Adds `function(stream, operation)` as an implementation of `Operation` for the devices of
/// `backend`, such as "cuda". Implementations are tried from the newest to the oldest. The function
/// enqueues the work and returns true, or returns false to leave the call to the next
/// implementation.
///
/// `Operation` is one of the structs of primitives.h, or your own struct of arguments with a unique
/// `static constexpr char kName[]`. An implementation cannot be removed. Any thread may call this;
/// it does not block, and throws no `Error`.
template <class Operation, class Function>
void implement(std::string backend, Function function) {
  detail::add(detail::implementations<Operation>(), std::move(backend),
              [function = std::move(function)](const Stream& stream, const void* arguments) {
                return function(stream, *static_cast<const Operation*>(arguments));
              });
}

/// Calls the implementations that the stream's backend has for `operation` until one returns true,
/// and returns whether one did. Blocks and throws only as those implementations do.
template <class Operation>
bool try_run(const Stream& stream, const Operation& operation) {
  return detail::try_run(detail::implementations<Operation>(), stream, &operation);
}

/// As `try_run`, with a fallback: if no implementation takes the call, this blocks for the operands
/// and runs the `native` implementation on the host. The trace and the report show the fallback.
/// Throws `kUnsupported` if the host has no implementation that takes the call either.
template <class Operation>
void run(const Stream& stream, const Operation& operation) {
  if (!try_run(stream, operation))
    detail::run_on_host(detail::implementations<Operation>(), stream, &operation);
}

}  // namespace ferry::ops
