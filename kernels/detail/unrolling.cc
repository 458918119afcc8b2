// Chooses how many points a thread of a GPU takes, and how it loads their elements.
//
// A thread with several points has several loads under way at once, which is what fills the memory
// bus. In a stencil, its points also share what they load.
#include <algorithm>
#include <bit>

#include "ferry/kernels/detail/plan.h"

namespace ferry::detail::portable {
namespace {

constexpr std::int64_t kVectorBytes = 16;

class Chooser {
 public:
  Chooser(const Call& call, const Target& target, const Operands& operands, Plan& plan)
      : call_(call),
        program_(call.program),
        target_(target),
        operands_(operands),
        plan_(plan),
        variant_(plan.variant) {}

  void run() {
    std::int64_t smallest = 8;
    for (std::size_t p = 0; p < call_.size(); ++p) {
      if (program_.usages[p].streams || program_.usages[p].is_near)
        smallest = std::min(smallest, size_of(p));
    }
    const auto vector =
        static_cast<std::uint8_t>(kVectorBytes / std::bit_ceil<std::uint64_t>(smallest));
    if (!program_.is_streaming && plan_.extents[kX] >= kWarp && plan_.extents[kY] >= 8) {
      unroll_rows(vector);
    } else {
      unroll_along_row(vector);
    }
  }

 private:
  void unroll_along_row(std::uint8_t vector) {
    const bool stages = can_stage();
    if (stages && program_.is_streaming && streams_are_aligned(vector)) variant_.vector = vector;
    // In a reduction or a histogram, the same threads loop over a long range. No new blocks arrive
    // to keep loads in flight, so each thread must have several vectors of its own.
    const bool lasts = (program_.reduces || plan_.copied_elements != 0) &&
                       call_.count >= target_.units * 4096 * vector;
    const std::int64_t unroll = variant_.vector > 1 ? (lasts ? 4 : 1) : vector > 4 ? 8 : 4;
    const std::int64_t threads = plan_.extents[kX] / (unroll * variant_.vector);
    if (unroll > 1 && threads >= kWarp) {
      plan_.widest = threads >= 4 * target_.most_threads ? target_.most_threads : kWarp;
      variant_.unroll[kX] = static_cast<std::uint8_t>(unroll);
      variant_.width = static_cast<std::uint16_t>(plan_.widest);
      variant_.interleaves = variant_.vector > 1 && plan_.extents[kX] == call_.count;
    }
    if (stages && variant_.vector * variant_.unroll[kX] > 1) stage();
  }

  void unroll_rows(std::uint8_t vector) {
    const bool is_deep = plan_.extents[kZ] >= 8 && call_.site.axes == 3;
    // The compiler of Mesa 22 crashes on staged rows.
    const bool stages = target_.is_nvidia && can_stage();
    // A row that ended in part of a vector would hold up a warp in every row.
    const bool has_vectors = program_.is_stencil && stages && vector > 1 && vector <= 4 &&
                             plan_.extents[kX] % vector == 0 &&
                             plan_.extents[kX] >= kWarp * vector / 2 &&
                             streams_are_aligned(vector) && choose_chunks(vector);
    // These sizes were the fastest for 5-point and 27-point stencils on an H100.
    using Unroll = decltype(variant_.unroll);
    if (has_vectors) {
      variant_.vector = vector;
      variant_.unroll = is_deep ? Unroll{1, 2, 4} : Unroll{1, 2, 1};
    } else {
      variant_.unroll = is_deep ? Unroll{1, 4, 4} : Unroll{1, 8, 1};
    }
    plan_.widest = !is_deep ? 4 * kWarp : has_vectors ? kWarp : 2 * kWarp;
    if (stages) stage();
  }

  std::int64_t size_of(std::size_t p) const {
    return static_cast<std::int64_t>(call_.parameter(p).type.dtype.size);
  }

  void stage() {
    for (std::size_t p = 0; p < call_.size(); ++p)
      variant_.views[p].is_staged = program_.usages[p].streams;
  }

  /// Whether the streaming views can be staged; see `Variant::View::is_staged`. Staging touches
  /// each point's element even where the body would not, so every such element must exist.
  bool can_stage() const {
    for (std::size_t p = 0; p < call_.size(); ++p) {
      const std::size_t owner = variant_.views[p].same_as;
      if (program_.usages[p].streams != program_.usages[owner].streams) return false;
      if (!program_.usages[p].streams) continue;
      const Shape& shape = call_.handle(p)->shape();
      if (call_.parameter(p).type.record || shape != call_.handle(owner)->shape()) return false;
      for (std::size_t axis = 0; axis < shape.rank() && !call_.is_joined; ++axis) {
        const std::size_t of_range = call_.site.axes - shape.rank() + axis;
        if (call_.box.begin[of_range] < 0 || call_.box.end[of_range] > shape[axis]) return false;
      }
    }
    return !variant_.has_overlaps;
  }

  /// The address of the first element that a row of the range uses, for testing its alignment.
  /// OpenCL's buffers are aligned, so there the offset stands for the address.
  std::uintptr_t start_of(std::size_t p) const {
    const Lease& lease = operands_[p];
    return (target_.is_cuda ? reinterpret_cast<std::uintptr_t>(lease.data) : lease.offset) +
           size_of(p) * call_.box.begin[call_.site.axes - 1];
  }

  /// Whether view `p` has a last stride of 1, and rows that are a multiple of `bytes` apart.
  bool has_rows_of(std::size_t p, std::int64_t bytes) const {
    // Joined axes leave every other index at zero.
    for (int axis = 0; axis + 1 < call_.parameter(p).type.rank && !call_.is_joined; ++axis) {
      if (operands_.strides(p)[axis] * size_of(p) % bytes != 0) return false;
    }
    return variant_.views[p].is_contiguous;
  }

  bool streams_are_aligned(std::int64_t vector) const {
    for (std::size_t p = 0; p < call_.size(); ++p) {
      const std::int64_t bytes = size_of(p) * vector;
      if (program_.usages[p].streams &&
          (bytes > 4 * kVectorBytes || !has_rows_of(p, std::min(bytes, kVectorBytes)) ||
           start_of(p) % std::min(bytes, kVectorBytes) != 0))
        return false;
    }
    return plan_.extents[kX] >= vector;
  }

  /// Returns false, having changed nothing, unless each view of the stencil can be read in chunks.
  bool choose_chunks(std::int64_t vector) {
    const auto chunk_for = [&](std::size_t p) {
      std::int64_t chunk = std::min(vector, kVectorBytes / size_of(p));
      while (chunk > 1 && !has_rows_of(p, chunk * size_of(p))) chunk /= 2;
      return chunk;
    };
    for (std::size_t p = 0; p < call_.size(); ++p) {
      if (program_.usages[p].is_near && (size_of(p) < 4 || chunk_for(p) < 2)) return false;
    }
    for (std::size_t p = 0; p < call_.size(); ++p) {
      if (!program_.usages[p].is_near) continue;
      Variant::View& view = variant_.views[p];
      view.chunk = static_cast<std::uint8_t>(chunk_for(p));
      view.phase = static_cast<std::uint8_t>(start_of(p) / size_of(p) % view.chunk);
    }
    return true;
  }

  const Call& call_;
  const Program& program_;
  const Target& target_;
  const Operands& operands_;
  Plan& plan_;
  Variant& variant_;
};

}  // namespace

void choose_unrolling(const Call& call, const Target& target, const Operands& operands,
                      Plan& plan) {
  Chooser(call, target, operands, plan).run();
}

}  // namespace ferry::detail::portable
