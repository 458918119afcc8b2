#include "ferry/interop/detail/strided.h"

#include <cstring>
#include <vector>

#include "ferry/backends/native/host.h"

namespace ferry::detail {

void gather_into(const AnyTensor& target, const std::byte* first,
                 std::span<const std::int64_t> strides) {
  const auto out = target.write_only(host());
  const auto extents = target.shape().extents();
  const auto size = static_cast<std::int64_t>(target.dtype().size);
  std::vector<std::int64_t> index(extents.size());
  std::int64_t at = 0;
  for (std::size_t done = 0; done < out.size(); done += size) {
    std::memcpy(out.data() + done, first + at * size, size);
    for (std::size_t axis = extents.size(); axis-- > 0;) {
      if (++index[axis] < extents[axis]) {
        at += strides[axis];
        break;
      }
      at -= strides[axis] * (extents[axis] - 1);
      index[axis] = 0;
    }
  }
}

}  // namespace ferry::detail
