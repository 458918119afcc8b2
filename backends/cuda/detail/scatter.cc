#include "ferry/backends/cuda/detail/scatter.h"

#include <algorithm>
#include <utility>

#include "ferry/backends/cuda/detail/own_kernel.h"

namespace ferry::cuda::detail {
namespace {

constexpr std::size_t kLeastRegions = 4;
constexpr std::size_t kLargestMean = std::size_t{128} << 10;
constexpr std::size_t kBytesForABlock = std::size_t{32} << 10;
constexpr unsigned kThreads = 256;

// Each block copies one job. Where the source and the target are aligned alike it moves 16-byte
// words, and it moves the bytes before and after those one by one.
constexpr char kKernel[] = R"(.version 6.0
.target sm_60
.address_size 64
.visible .entry ferry_scatter(.param .align 8 .b8 jobs[4072]) {
  .reg .pred p;
  .reg .b32 r, a, b, c, d;
  .reg .b64 job, from, to, size, lane, head, tail, i, x;
  mov.u32 r, %ctaid.x;
  mov.u64 job, jobs;
  mad.wide.u32 job, r, 12, job;
  ld.param.u64 from, [jobs];
  ld.param.u64 to, [jobs+8];
  ld.param.u32 a, [job+16];
  ld.param.u32 b, [job+20];
  ld.param.u32 c, [job+24];
  mad.wide.u32 from, a, 1, from;
  mad.wide.u32 to, b, 1, to;
  cvt.u64.u32 size, c;
  mov.u32 r, %tid.x;
  cvt.u64.u32 lane, r;

  neg.s64 head, from;
  and.b64 head, head, 15;
  min.u64 head, head, size;
  xor.b64 x, from, to;
  and.b64 x, x, 15;
  setp.ne.u64 p, x, 0;
  selp.b64 head, size, head, p;
  sub.u64 tail, size, head;
  and.b64 tail, tail, -16;
  add.u64 tail, tail, head;

  mad.lo.u64 i, lane, 16, head;
WORDS:
  setp.ge.u64 p, i, tail;
  @p bra ENDS;
  add.u64 x, from, i;
  ld.global.v4.u32 {a, b, c, d}, [x];
  add.u64 x, to, i;
  st.global.v4.u32 [x], {a, b, c, d};
  add.u64 i, i, 4096;
  bra WORDS;
ENDS:
  sub.u64 tail, tail, head;
BYTES:
  setp.ge.u64 p, lane, head;
  selp.b64 i, tail, 0, p;
  add.u64 i, i, lane;
  setp.ge.u64 p, i, size;
  @p ret;
  add.u64 x, from, i;
  ld.global.u8 a, [x];
  add.u64 x, to, i;
  st.global.u8 [x], a;
  add.u64 lane, lane, 256;
  bra BYTES;
})";

}  // namespace

bool worth_scattering(std::span<const Region> regions) noexcept {
  if (regions.size() < kLeastRegions) return false;
  std::size_t bytes = 0;
  for (const Region& region : regions) bytes += region.size;
  return bytes / regions.size() <= kLargestMean;
}

bool Scatter::add(Address source, Address target, std::size_t size) {
  if (!kernel_.has_value())
    kernel_ =
        own_kernel(context_, context_.scatter_kernel, "ferry_scatter", [] { return kKernel; });
  if (*kernel_ == nullptr) return false;
  for (std::size_t done = 0; done < size; done += kBytesForABlock) {
    const Address from = source + done;
    const Address to = target + done;
    // An address below the launch's first wraps round, and so is out of reach too.
    if (count_ != 0 && std::max(from - jobs_.source, to - jobs_.target) > UINT32_MAX) flush();
    if (count_ == 0) jobs_.source = from, jobs_.target = to;
    jobs_.list[count_++] = {static_cast<std::uint32_t>(from - jobs_.source),
                            static_cast<std::uint32_t>(to - jobs_.target),
                            static_cast<std::uint32_t>(std::min(kBytesForABlock, size - done))};
    if (count_ == jobs_.list.size()) flush();
  }
  return true;
}

void Scatter::flush() {
  static_assert(sizeof(Jobs) == 4072);
  if (count_ == 0) return;
  void* argument = &jobs_;
  context_.check(driver().cuLaunchKernel(*kernel_, std::exchange(count_, 0), 1, 1, kThreads, 1, 1,
                                         0, stream_, &argument, nullptr),
                 "cuLaunchKernel of Ferry's copy");
}

}  // namespace ferry::cuda::detail
