// Which pages of the user's memory Ferry has taken to pin.
#pragma once

#include <cstddef>
#include <memory>

namespace ferry::detail {

/// Takes the pages [start, start + size) until the result is destroyed. Null if any is taken
/// already.
///
/// Two of the user's arrays can share a page. If both were pinned, one pin would end within the
/// other array, and a driver refuses a copy that runs past the end of a pin.
std::shared_ptr<void> take_foreign_pages(const std::byte* start, std::size_t size);

}  // namespace ferry::detail
