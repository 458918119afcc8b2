// The core's bookkeeping alone, one operation at a time, for profiling. It needs no GPU.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <string>
#include <string_view>

#include "ferry/ferry.h"

namespace {

void access_whole(benchmark::State& state) {
  const ferry::Stream stream = ferry::host().new_stream();
  const ferry::SharedTensor<float> x({1024});
  for (auto _ : state) benchmark::DoNotOptimize(x.write_only(stream).size());
}
BENCHMARK(access_whole)->ThreadRange(1, 2);

void access_rows(benchmark::State& state) {
  const ferry::Stream stream = ferry::host().new_stream();
  const ferry::SharedTensor<float> x({state.range(), 16});
  std::int64_t row = 0;
  for (auto _ : state) {
    row = (row + 1) % state.range();
    benchmark::DoNotOptimize(x.slice(row, row + 1).write_only(stream).size());
  }
}
BENCHMARK(access_rows)->Range(16, 1 << 16);

void tensor_life(benchmark::State& state) {
  const ferry::Stream stream = ferry::host().new_stream();
  for (auto _ : state) {
    benchmark::DoNotOptimize(ferry::SharedTensor<float>({1 << 20}).write_only(stream).size());
  }
}
BENCHMARK(tensor_life);

}  // namespace

int main(int argc, char** argv) {
  std::string help_flag = "--help";  // Google Benchmark does not know -h.
  std::replace_if(
      argv, argv + argc, [](std::string_view text) { return text == "-h"; }, help_flag.data());
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  return 0;
}
