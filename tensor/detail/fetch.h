// Bringing a copy up to date from the cheapest sources.
#pragma once

#include "ferry/tensor/detail/storage.h"

namespace ferry::detail {

/// What to do about bytes that are current nowhere.
enum class Gaps { kRefuse, kSkip };

/// Enqueues one transfer from each source that is needed to make `wanted` current in `target`.
/// The caller has a claim on `wanted`. For `preferred`, see `transfer`.
void fetch(Storage& storage, Copy& target, Ranges wanted, Timeline* preferred, Gaps gaps);

/// Throws `kUninitialized` unless every byte is current somewhere. Needs the storage's lock.
void require_initialised(const Storage& storage, Range range);

}  // namespace ferry::detail
