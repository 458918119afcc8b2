#include "ferry/ops/host/cpu.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

#include <algorithm>
#include <atomic>
#include <cstdlib>

namespace ferry::ops::cpu {
namespace {

const Build& choose_build() {
  std::vector<std::pair<std::string_view, const Build*>> usable{{"baseline", &baseline}};
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("f16c"))
    usable.emplace_back("avx2", &avx2);
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"))
    usable.emplace_back("avx512", &avx512);
#endif
  const char* chosen = std::getenv("FERRY_CPU");
  if (!chosen || *chosen == '\0') return *usable.back().second;
  for (const auto& [name, build] : usable) {
    if (name == chosen) return *build;
  }
  throw Error(ErrorCode::kUnsupported, std::string("FERRY_CPU is '") + chosen +
                                           "', and the best here is " +
                                           std::string(usable.back().first));
}

bool enable_amx() {
#ifdef __x86_64__
  constexpr unsigned kBFloat16AndTiles = 1 << 22 | 1 << 24;
  constexpr int kRequestPermission = 0x1023, kTileData = 18;
  const char* chosen = std::getenv("FERRY_CPU");
  unsigned unused = 0, features = 0;
  // Linux lets a process use AMX's registers only after the process has asked for permission.
  return (!chosen || *chosen == '\0') && &build() == &avx512 &&
         __builtin_cpu_supports("avx512bf16") &&
         __get_cpuid_count(7, 0, &unused, &unused, &unused, &features) != 0 &&
         (features & kBFloat16AndTiles) == kBFloat16AndTiles &&
         syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
#else
  return false;
#endif
}

}  // namespace

bool has_amx() {
  static constinit std::atomic<int> known{-1};  // Not a plain static, for the reason below.
  if (known < 0) known = enable_amx();
  return known != 0;
}

const Build& build() {
  // A plain static would hang a child that is forked while another thread is initialising it.
  static constinit std::atomic<const Build*> chosen{nullptr};
  if (!chosen) chosen = &choose_build();
  return *chosen;
}

const Loops& loops() {
  const Build& chosen = build();
  return &chosen == &avx512 ? avx512_loops : &chosen == &avx2 ? avx2_loops : baseline_loops;
}

const Convolve& convolve_loops() {
  const Build& chosen = build();
  return &chosen == &avx512 ? avx512_convolve
         : &chosen == &avx2 ? avx2_convolve
                            : baseline_convolve;
}

std::int64_t threads_for(double operations) {
  // To start any threads at all takes several microseconds, and each further one much less.
  constexpr double kWorthThreads = 80'000, kWorthAThread = 20'000;
  if (operations < kWorthThreads) return 1;
  return static_cast<std::int64_t>(
      std::min<double>(operations / kWorthAThread, native::thread_count()));
}

void share(std::int64_t count, std::int64_t parts,
           const std::function<void(std::int64_t, std::int64_t, std::int64_t)>& work) {
  if (parts == 1 || count == 1) return work(0, 0, count);
  const auto edge = [&](std::int64_t i) { return count / parts * i + std::min(i, count % parts); };
  native::for_each_part(std::min(parts, count),
                        [&](std::int64_t part) { work(part, edge(part), edge(part + 1)); });
}

}  // namespace ferry::ops::cpu
