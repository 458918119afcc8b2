// The most device memory that a call may need.
#pragma once

#include <cstdint>
#include <vector>

#include "tests/model/view.h"

namespace ferry::model {

/// In bytes. Each operand gets compact memory, rounded up to 256 bytes, except that operands which
/// overlap share one copy that bounds them.
std::uint64_t room_for(const std::vector<const View*>& operands);

/// The same for `copy_from`, which needs a temporary tensor if the two overlap.
std::uint64_t room_to_copy(const View& from, const View& to);

}  // namespace ferry::model
