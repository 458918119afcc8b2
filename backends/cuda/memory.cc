#include "ferry/backends/cuda/memory.h"

#include "ferry/backends/cuda/detail/allocation.h"

namespace ferry::cuda {

void* Memory::data() const noexcept { return reinterpret_cast<void*>(allocation_->address); }

std::size_t Memory::size() const noexcept { return allocation_->size; }

}  // namespace ferry::cuda
