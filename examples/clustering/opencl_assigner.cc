#include <algorithm>
#include <string>

#include "examples/clustering/assigner.h"

namespace kmeans {
namespace {

constexpr char kSource[] =
#include "examples/clustering/kernels.cl.inc"
    ;

class OpenClAssigner : public Assigner {
 public:
  OpenClAssigner(const ferry::Stream& stream, Sizes sizes)
      : stream_(stream),
        module_(stream.device().compile(
            kSource, {"-DK=" + std::to_string(sizes.k), "-DD=" + std::to_string(sizes.d)})),
        block_(stream.device().hardware().type == ferry::HardwareType::kGpu ? 32 : 1) {}

  void clear(const ferry::SharedTensor<double>& totals) override {
    ferry::launch(stream_, module_.kernel("clear"), {totals.size(), 1}, ferry::write_only(totals));
  }

  void assign(const State& state) override {
    // Few enough work items that their sums are small beside the points.
    const auto affordable =
        static_cast<std::int64_t>(state.points.size() / state.totals.size() / 16);
    const std::int64_t block = std::clamp<std::int64_t>(affordable, 1, block_);
    const std::int64_t blocks = std::clamp<std::int64_t>(
        affordable / block, 1, 4 * stream_.device().hardware().compute_units);
    const ferry::SharedTensor<double> partials({blocks * block, state.totals.size()},
                                               "partial sums");
    ferry::launch(stream_, module_.kernel("assign"), {blocks, block}, ferry::read(state.points),
                  ferry::read(state.centres), ferry::read_write(state.labels),
                  ferry::write_only(partials), state.points.shape()[0]);
    ferry::launch(stream_, module_.kernel("gather"), {state.totals.size(), 1},
                  ferry::read(partials), ferry::read_write(state.totals), blocks * block);
  }

 private:
  ferry::Stream stream_;
  ferry::Module module_;
  std::int64_t block_;
};

}  // namespace

std::unique_ptr<Assigner> opencl_assigner(const ferry::Stream& stream, Sizes sizes) {
  return std::make_unique<OpenClAssigner>(stream, sizes);
}

}  // namespace kmeans
