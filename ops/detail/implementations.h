// The parts of the registry of implementations that only Ferry's own operations use.
#pragma once

#include <cstdint>
#include <string>

#include "ferry/ops/registry.h"

namespace ferry::ops::detail {

/// As `add`, for a built-in implementation that is there only for programs that call `run`
/// themselves. `has_added` and `try_run_added` ignore it.
void add_own(Implementations& list, std::string backend, Erased function);

/// Whether `implement` has been called for this operation, for any backend.
bool has_added(const Implementations& list) noexcept;

/// As `try_run`, but tries only the implementations that came from `implement`.
bool try_run_added(Implementations& list, const Stream& stream, const void* arguments);

/// When `backend` was last given an implementation, by a count that all operations share; 0 if
/// never.
std::uint64_t last_added(const Implementations& list, const std::string& backend);

/// Records in the trace and the report that the host ran `operation` in place of `device`.
void note_fallback(const std::string& operation, const Device& device);

}  // namespace ferry::ops::detail
