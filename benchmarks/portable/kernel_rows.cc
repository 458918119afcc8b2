// Portable kernels against hand-written CUDA, OpenCL and OpenMP.
#include <cmath>
#include <cstdint>
#include <optional>

#include "benchmarks/devices.h"
#include "benchmarks/portable/contest.h"
#include "benchmarks/portable/user_kernels.h"
#include "benchmarks/rows.h"

namespace compare {
namespace {

using ferry::parallel_for;
using ferry::Shape;

constexpr float kFactor = 0.4F;
constexpr Weights kWeights{0.4F, 0.05F, 0.02F, 0.0075F};
constexpr float kTolerance = 1e-5F;

struct Sizes {
  int elements;  // Of a vector, and the entries of a sparse matrix.
  int middling;
  int square;
  int cube;
};

constexpr Sizes kGpuSizes{1 << 26, 1 << 22, 8192, 512};
constexpr Sizes kHostSizes{1 << 25, 1 << 22, 6144, 320};
// OpenCL on a CPU has no target, so these only need to show that the results agree.
constexpr Sizes kSmallSizes{1 << 20, 1 << 16, 512, 64};

template <class T, Map kMap>
void map_row(const Contest& contest, int size) {
  const ferry::Stream& stream = contest.stream;
  const auto x = random_on<T>(stream, {size}, 1);
  const auto y = random_on<T>(stream, {size}, 2);
  const Results<T> z({size}, std::is_same_v<T, ferry::Half> ? 2e-3F : kTolerance);
  const std::conditional_t<std::is_same_v<T, double>, double, float> a = kFactor;
  const auto ours = [&] {
    if constexpr (kMap == Map::kCopy) {
      parallel_for(stream, x.shape(), user::copy, x, z.ours);
    } else if constexpr (kMap == Map::kScale) {
      parallel_for(stream, x.shape(), user::scale, a, x, z.ours);
    } else if constexpr (kMap == Map::kAdd) {
      parallel_for(stream, x.shape(), user::add, x, y, z.ours);
    } else {
      parallel_for(stream, x.shape(), user::triad, a, x, y, z.ours);
    }
  };
  contest.run(z, ours, contest.baselines.map(kMap, kFactor, x, y, z.theirs));
}

template <class T>
void dot_row(const Contest& contest, int size) {
  const auto x = random_on<T>(contest.stream, {size}, 1);
  const auto y = random_on<T>(contest.stream, {size}, 2);
  // The sum of products with random signs grows as the root of their number.
  const float precision = std::is_same_v<T, double> ? 1e-10F : 1e-4F;
  const Results<T> total({1}, precision * std::sqrt(static_cast<float>(size)));
  contest.run(
      total,
      [&] { ferry::parallel_reduce(contest.stream, x.shape(), user::dot, x, y, total.ours); },
      contest.baselines.dot(x, y, total.theirs));
}

void stencil5_row(const Contest& contest, const Shape& shape) {
  const auto u = random_on<float>(contest.stream, {shape[0] + 2, shape[1] + 2}, 1);
  const Results<float> v(shape, kTolerance);
  const auto ours = [&] {
    parallel_for(contest.stream, shape, user::stencil5, u, v.ours, kWeights.centre, kWeights.face);
  };
  contest.run(v, ours, contest.baselines.stencil5(kWeights, u, v.theirs));
}

template <class Kernel>
void stencil27_row(const Contest& contest, const Kernel& kernel, const Shape& shape) {
  const auto u = random_on<float>(contest.stream, {shape[0] + 2, shape[1] + 2, shape[2] + 2}, 1);
  const Results<float> v(shape, kTolerance);
  const auto ours = [&] {
    parallel_for(contest.stream, shape, kernel, u, v.ours, kWeights.centre, kWeights.face,
                 kWeights.edge, kWeights.corner);
  };
  contest.run(v, ours, contest.baselines.stencil27(kWeights, u, v.theirs));
}

void csr_row(const Contest& contest, int entries, int row_length, Sparsity sparsity) {
  const Csr a = random_csr(contest.stream, entries, row_length, sparsity);
  const auto x = random_on<float>(contest.stream, {a.starts.size() - 1}, 1);
  const Results<float> y(x.shape(), 1e-3F);
  const auto ours = [&] {
    parallel_for(contest.stream, x.shape(), user::csr, a.starts, a.columns, a.values, x, y.ours);
  };
  contest.run(y, ours, contest.baselines.csr(a, x, y.theirs));
}

template <class Key>
void histogram_row(const Contest& contest, int size, int bin_count) {
  const auto keys = random_on<Key>(contest.stream, {size}, 1);
  Results<int> bins({bin_count}, 0);
  bins.accumulate = true;
  contest.run(
      bins, [&] { parallel_for(contest.stream, keys.shape(), user::histogram, keys, bins.ours); },
      contest.baselines.histogram(keys, bins.theirs));
}

struct Work {
  std::string name;
  void (*run)(const Contest&, const Sizes&);
  bool on_host = true;
};

std::vector<Work> all_work() {
  using C = const Contest&;
  using S = const Sizes&;
  return {
      {"copy", [](C c, S s) { map_row<float, Map::kCopy>(c, s.elements); }},
      {"scale", [](C c, S s) { map_row<float, Map::kScale>(c, s.elements); }},
      {"add", [](C c, S s) { map_row<float, Map::kAdd>(c, s.elements); }},
      {"triad", [](C c, S s) { map_row<float, Map::kTriad>(c, s.elements); }},
      {"triad/float64", [](C c, S s) { map_row<double, Map::kTriad>(c, s.elements / 2); }},
      {"triad/float16", [](C c, S s) { map_row<ferry::Half, Map::kTriad>(c, s.elements * 2); },
       false},
      {"triad/odd", [](C c, S s) { map_row<float, Map::kTriad>(c, s.elements - 12'345); }},
      {"triad/middling", [](C c, S s) { map_row<float, Map::kTriad>(c, s.middling); }},
      {"dot", [](C c, S s) { dot_row<float>(c, s.elements); }},
      {"dot/float64", [](C c, S s) { dot_row<double>(c, s.elements / 2); }},
      {"dot/odd", [](C c, S s) { dot_row<float>(c, s.elements - 12'345); }},
      {"dot/middling", [](C c, S s) { dot_row<float>(c, s.middling); }},
      {"dot/middling_odd", [](C c, S s) { dot_row<float>(c, s.middling / 16 * 9 + 7); }},
      {"stencil5", [](C c, S s) { stencil5_row(c, {s.square, s.square}); }},
      {"stencil5/odd", [](C c, S s) { stencil5_row(c, {2 * s.square - 3, s.square / 2 + 37}); }},
      {"stencil27", [](C c, S s) { stencil27_row(c, user::stencil27, {s.cube, s.cube, s.cube}); }},
      {"stencil27/odd",
       [](C c, S s) {
         stencil27_row(c, user::stencil27, {s.cube - 3, s.cube + 9, s.cube / 2 + 45});
       }},
      {"stencil27/loops",
       [](C c, S s) { stencil27_row(c, user::stencil27_loops, {s.cube, s.cube, s.cube}); }},
      {"csr", [](C c, S s) { csr_row(c, s.elements / 2, 27, Sparsity::kBanded); }},
      {"csr/short", [](C c, S s) { csr_row(c, s.elements / 2, 5, Sparsity::kBanded); }},
      {"csr/long", [](C c, S s) { csr_row(c, s.elements / 2, 120, Sparsity::kScattered); }},
      {"csr/uneven", [](C c, S s) { csr_row(c, s.elements / 2, 27, Sparsity::kUneven); }},
      {"histogram", [](C c, S s) { histogram_row<std::uint8_t>(c, s.elements * 2, 256); }},
      {"histogram/odd",
       [](C c, S s) { histogram_row<std::uint8_t>(c, s.elements / 16 * 5 + 12'352, 256); }},
      {"histogram/4096", [](C c, S s) { histogram_row<int>(c, s.elements, kIntValues); }},
      {"histogram/middling", [](C c, S s) { histogram_row<int>(c, s.middling, kIntValues); }},
  };
}

struct Backend {
  std::string name;
  std::string language;
  double target;
  std::function<std::optional<ferry::Device>()> open;
};

void backend_rows(Table& table, const Backend& backend) {
  const std::string prefix = "portable/" + backend.name + "/";
  std::vector<Work> wanted = all_work();
  std::erase_if(wanted, [&](const Work& work) {
    return !table.wants(prefix + work.name) || (backend.name == "host" && !work.on_host);
  });
  if (wanted.empty()) return;
  const std::optional<ferry::Device> device = backend.open();
  if (!device) {
    for (const Work& work : wanted)
      table.skip(prefix + work.name, "needs a device for " + backend.language);
    return;
  }

  const bool on_host = device->is_host();
  const bool small = !on_host && device->hardware().type == ferry::HardwareType::kCpu;
  const ferry::Stream stream = on_host ? device->default_stream() : device->new_stream();
  const auto baselines = on_host ? openmp_baselines() : device_baselines(stream);
  const Sizes& sizes = on_host ? kHostSizes : small ? kSmallSizes : kGpuSizes;
  const Target target = small ? Target::none() : Target::at_least(backend.target);
  for (const Work& work : wanted) {
    const Row row{prefix + work.name, backend.language, target, on_host ? 7 : 15};
    work.run({table, row, stream, *baselines}, sizes);
  }
  device->release_cached_memory();
}

}  // namespace

void portable_kernel_rows(Table& table, const ferry::Device& device) {
  const bool is_cuda = device.hardware().backend == "cuda";
  backend_rows(table, {"cuda", "CUDA", 0.95,
                       [&] { return is_cuda ? std::optional(device) : std::nullopt; }});
  backend_rows(table, {"opencl", "OpenCL", 0.9, [&] { return opencl_for(device); }});
  backend_rows(table, {"host", "OpenMP", 0.9, [] { return ferry::host(); }});
}

}  // namespace compare
