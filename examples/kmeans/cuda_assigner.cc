#include <algorithm>
#include <string>
#include <vector>

#include "examples/kmeans/assigner.h"

namespace kmeans {
namespace {

constexpr char kSource[] =
#include "examples/kmeans_kernels.cu.inc"
    ;

constexpr std::int64_t kWarps = 4;
// As many as fit in a multiprocessor's shared memory at 64 coordinates, on recent cards.
constexpr std::int64_t kBlocksPerMultiprocessor = 5;

std::vector<std::string> options_for(Sizes sizes) {
  std::vector<std::string> options{"-DK=" + std::to_string(sizes.k),
                                   "-DD=" + std::to_string(sizes.d),
                                   "-DWARPS=" + std::to_string(kWarps)};
  // An odd number of loads to a row keeps the lanes in different banks.
  const std::int64_t width = sizes.d % 4 == 0 ? 4 : 1;
  const std::int64_t stride = (sizes.d / width | 1) * width;
  const std::int64_t shared_bytes = 4 * (kWarps * 32 * stride + sizes.k * sizes.d);
  if (sizes.k <= 32 && shared_bytes <= 48 * 1024 - 16)
    options.push_back("-DSTRIDE=" + std::to_string(stride));
  return options;
}

class CudaAssigner : public Assigner {
 public:
  CudaAssigner(const ferry::Stream& stream, const ferry::Module& module)
      : stream_(stream),
        clear_(module.kernel("clear")),
        assign_(module.kernel("assign")),
        most_blocks_(stream.device().hardware().compute_units * kBlocksPerMultiprocessor) {}

  void clear(const ferry::SharedTensor<double>& totals) override {
    ferry::launch(stream_, clear_, {1, 256}, ferry::write_only(totals));
  }

  void assign(const State& state) override {
    const std::int64_t rows = state.points.shape()[0];
    const std::int64_t blocks = std::min(most_blocks_, rows / (32 * kWarps) + 1);
    ferry::launch(stream_, assign_, {blocks, 32 * kWarps}, ferry::read(state.points),
                  ferry::read(state.centres), ferry::read_write(state.labels),
                  ferry::read_write(state.totals), rows);
  }

 private:
  ferry::Stream stream_;
  ferry::Kernel clear_;
  ferry::Kernel assign_;
  std::int64_t most_blocks_;
};

}  // namespace

std::unique_ptr<Assigner> cuda_assigner(const ferry::Stream& stream, Sizes sizes) {
  return std::make_unique<CudaAssigner>(stream,
                                        stream.device().compile(kSource, options_for(sizes)));
}

}  // namespace kmeans
