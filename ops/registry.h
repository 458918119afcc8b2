// Which code runs an operation on which backend.
//
// An operation is a struct of checked arguments with a unique `static constexpr char kName[]`.
// Ferry's own are in primitives.h.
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

/// Adds `function(stream, operation)` for the devices of `backend`, ahead of any that it has. The
/// function enqueues the work and returns true, or returns false to leave it to the next.
template <class Operation, class Function>
void implement(std::string backend, Function function) {
  detail::add(detail::implementations<Operation>(), std::move(backend),
              [function = std::move(function)](const Stream& stream, const void* arguments) {
                return function(stream, *static_cast<const Operation*>(arguments));
              });
}

/// Whether the stream's backend took it.
template <class Operation>
bool try_run(const Stream& stream, const Operation& operation) {
  return detail::try_run(detail::implementations<Operation>(), stream, &operation);
}

/// If the stream's backend does not take it, this blocks for the operands and runs the host's code,
/// and the trace and the report say so. Throws `kUnsupported` if the host has none either.
template <class Operation>
void run(const Stream& stream, const Operation& operation) {
  if (!try_run(stream, operation))
    detail::run_on_host(detail::implementations<Operation>(), stream, &operation);
}

}  // namespace ferry::ops
