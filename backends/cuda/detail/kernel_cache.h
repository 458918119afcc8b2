// The cache of compiled kernels on disk.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace ferry::cuda::detail {

/// What `build` gave for this key in any process, or else what it gives now. The key must hold all
/// that the result depends on. A cache that is damaged or cannot be written only costs time.
///
/// FERRY_KERNEL_CACHE is its folder, or "off"; FERRY_KERNEL_CACHE_SIZE is its cap, such as "256M".
/// Throws what `build` throws, or `kInvalidArgument` for a malformed size.
std::string cached_on_disk(const std::vector<std::string>& key,
                           const std::function<std::string()>& build);

/// Whether C-like source may include files other than its compiler's own. Those can change without
/// the key changing, so such a result is not for the cache.
bool may_include_own_files(std::string_view source, const std::vector<std::string>& options);

}  // namespace ferry::cuda::detail
