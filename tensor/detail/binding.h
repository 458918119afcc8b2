// What a language binding needs of tensors beyond the public API.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "ferry/tensor/view.h"

namespace ferry::detail {

/// Sets the two functions that `HiddenWait` calls. Call it once, before any tensor is made.
FERRY_API void set_hidden_wait(void* (*begin)() noexcept, void (*end)(void*) noexcept) noexcept;

/// Identifies the handle's storage. All handles to one storage give the same key while it lives.
FERRY_API const void* storage_key(const HandleBase& handle) noexcept;
/// How many handles share its storage, this one included.
FERRY_API std::size_t handle_count(const HandleBase& handle) noexcept;
/// Whether the storage is over the user's memory, which another storage may wrap too.
FERRY_API bool is_borrowed(const HandleBase& handle) noexcept;

/// Every `steps[i]`th element along each axis i, from the first. The steps are positive.
FERRY_API AnyView stepped(AnyView view, std::span<const std::int64_t> steps);

}  // namespace ferry::detail
