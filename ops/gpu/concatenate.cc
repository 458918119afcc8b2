// Concatenation as one kernel that moves bytes, where jobs would take a launch for each part.
#include <algorithm>
#include <numeric>

#include "ferry/ops/detail/lines.h"
#include "ferry/ops/gpu/declining.h"
#include "ferry/ops/gpu/fixed_launch.h"
#include "ferry/ops/gpu/source.h"
#include "ferry/ops/gpu/spelling.h"

namespace ferry::ops::gpu {
namespace {

constexpr char kConcatenate[] =
#include "ops/gpu/concatenate.cl.inc"
    ;

/// As concatenate.cl has it.
struct ConcatenateArguments {
  std::uint64_t by_row, units;
  std::array<std::int64_t, detail::kMostParts + 1> origins;
  std::array<std::uint32_t, detail::kMostParts> ends;
};

std::int64_t units_for_a_thread(std::size_t unit) {
  return std::min<std::int64_t>(8, 32 / static_cast<std::int64_t>(unit));
}
std::int64_t threads_on(const Target& target) {
  return std::min<std::int64_t>(256, target.most_threads);
}

Kernel kernel_for(const Device& device, const Target& target, std::size_t parts, std::size_t unit) {
  return device.cached_kernel(
      std::string("ferry::ops join ") + static_cast<char>(parts) + static_cast<char>(unit), [&] {
        constexpr const char* kUnits[] = {"uchar", "ushort", "uint", "uint2", "uint4"};
        std::string source =
            text(target.prelude(), "typedef ", kUnits[std::countr_zero(unit)],
                 " Unit;\n#define PARTS ", parts, "\n#define UNITS ", units_for_a_thread(unit),
                 "\n#define THREADS ", threads_on(target), "\n#define EACH_PART(X)");
        for (std::size_t k = 0; k < parts; ++k) source += text(" X(", k, ")");
        return device.compile(text(source, "\n", kConcatenate)).kernel("concatenate");
      });
}

void concatenate(const Stream& stream, std::span<const Use> uses, std::size_t rows) {
  const Device device = stream.device();
  const Target target = Target::of(device);
  const std::size_t parts = uses.size() - 1;
  std::size_t unit = 16;
  for (const Use& use : uses) unit = std::gcd(unit, use.handle->size_bytes() / rows);
  // The kernel depends on the operands' alignment, which is known only once they are open, and
  // compiling is too slow to do while they are open. So if `unit` turns out to be too large, this
  // closes them and tries again with a smaller unit.
  for (const Where where(stream);;) {
    const Kernel kernel = kernel_for(device, target, parts, unit);
    FixedOperands open(where, target, uses);
    const std::size_t hoped = unit;
    for (std::size_t k = 0; k <= parts; ++k) {
      while (!open.is_aligned(k, unit)) unit /= 2;
    }
    if (unit != hoped) continue;
    ConcatenateArguments a{.units = uses.back().handle->size_bytes() / unit,
                           .origins = {open.origin(parts)}};
    for (std::size_t k = 0, end = 0; k < parts; ++k) {
      a.origins[k + 1] = open.origin(k);
      a.ends[k] = end += uses[k].handle->size_bytes() / rows / unit;
    }
    a.by_row = magic_for(a.ends[parts - 1]);
    const std::int64_t threads = threads_on(target);
    return open.launch(
        kernel,
        {blocks_for(static_cast<std::int64_t>(a.units), threads * units_for_a_thread(unit)),
         threads},
        a);
  }
}

}  // namespace

bool try_concatenate(const Stream& stream, std::span<const Use> uses, std::size_t rows) {
  if (uses.back().handle->size_bytes() > INT32_MAX) return false;
  return runs_if_supported(stream, [&] {
    concatenate(stream, uses, rows);
    return true;
  });
}

}  // namespace ferry::ops::gpu
