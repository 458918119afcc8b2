#include "ferry/backends/cuda/detail/scatter.h"

#include <algorithm>
#include <array>
#include <utility>

#include "ferry/backends/cuda/detail/gates.h"

namespace ferry::cuda::detail {
namespace {

constexpr std::size_t kLeastRegions = 4;
constexpr std::size_t kLargestMean = std::size_t{128} << 10;
constexpr std::size_t kBytesForABlock = std::size_t{32} << 10;
constexpr unsigned kThreads = 256;

struct Job {
  std::uint32_t source_offset;
  std::uint32_t target_offset;
  std::uint32_t size;
};

// The list is the kernel's argument, so no memory has to outlast the launch. Every card takes 4
// KiB, and the link idles between launches, so jobs are kept small.
struct Jobs {
  Address source;
  Address target;
  std::array<Job, 338> list;
};

// PTX, so that it needs no compiler but the driver's. A block does a job: in 16-byte words where
// source and target are aligned alike, and the bytes before and after those one by one.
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
static_assert(sizeof(Jobs) == 4072);

/// Null while a gate is closed, because loading a module would wait for that.
std::shared_ptr<void> load_kernel() {
  const Driver& api = driver();
  CUmod_st* module = nullptr;
  CUfunc_st* function = nullptr;
  try_ungated([&] {
    if (api.cuModuleLoadDataEx(&module, kKernel, 0, nullptr, nullptr) != kSuccess) return;
    api.cuModuleGetFunction(&function, module, "ferry_scatter");
  });
  if (!function) return nullptr;
  return {function, [&api, module](void*) { api.cuModuleUnload(module); }};
}

}  // namespace

bool worth_scattering(std::span<const Region> regions) noexcept {
  if (regions.size() < kLeastRegions) return false;
  std::size_t bytes = 0;
  for (const Region& region : regions) bytes += region.size;
  return bytes / regions.size() <= kLargestMean;
}

Address device_view(ContextState& context, const void* host) {
  std::array attributes{kPointerMemoryType, kPointerOnDevice};
  unsigned type = 0;
  Address address = 0;
  std::array<void*, 2> answers{&type, &address};
  context.check(
      Current(context.handle())
          ->cuPointerGetAttributes(2, attributes.data(), answers.data(), address_of(host)),
      "cuPointerGetAttributes");
  return type == kMemoryHost ? address : 0;
}

bool scatter(ContextState& context, Address source, Address target, std::span<const Region> regions,
             CUstream_st* stream) {
  if (source == 0 || target == 0) return false;
  auto* const kernel = static_cast<CUfunc_st*>(context.scatter_kernel.get([&] {
    const Unobtrusive current(context.handle());
    return load_kernel();
  }));
  if (!kernel) return false;

  Jobs jobs{};
  unsigned count = 0;
  const auto launch = [&] {
    void* argument = &jobs;
    context.check(driver().cuLaunchKernel(kernel, std::exchange(count, 0), 1, 1, kThreads, 1, 1, 0,
                                          stream, &argument, nullptr),
                  "cuLaunchKernel of Ferry's copy");
  };
  for (const Region& region : regions) {
    for (std::size_t done = 0; done < region.size; done += kBytesForABlock) {
      const Address from = source + region.source_offset + done;
      const Address to = target + region.target_offset + done;
      // An address below the launch's first wraps round, and so is out of reach too.
      if (count != 0 && std::max(from - jobs.source, to - jobs.target) > UINT32_MAX) launch();
      if (count == 0) jobs.source = from, jobs.target = to;
      jobs.list[count++] = {
          static_cast<std::uint32_t>(from - jobs.source),
          static_cast<std::uint32_t>(to - jobs.target),
          static_cast<std::uint32_t>(std::min(kBytesForABlock, region.size - done))};
      if (count == jobs.list.size()) launch();
    }
  }
  if (count != 0) launch();
  return true;
}

}  // namespace ferry::cuda::detail
