// Trains `mlp`'s classifier with each batch shared among the ranks of an MPI job. It shows training
// in parallel over the data, with one `mpi::all_reduce` for each step.
#include <iostream>

#include "examples/common/classifier/training.h"
#include "examples/mlp/network.h"
#include "ferry/mpi/mpi.h"
#include "ferry/ops/ops.h"

namespace {

namespace mpi = ferry::mpi;
namespace ops = ferry::ops;
using mlp::Matrix;

constexpr char kUsage[] =
    R"(usage: mpirun -n N mlp_mpi --input X.npy --labels Y.npy [--device auto] [--epochs 30]
                           [--hidden 128] [--batch 64] [--rate 0.1]

Does what mlp does. Each rank has the whole model, and finds the gradient of its part of a batch.
)";

class SharedNetwork : public mlp::Network {
 public:
  SharedNetwork(const mpi::Communicator& ranks, const ferry::Stream& stream, std::int64_t inputs,
                std::int64_t hidden, std::int64_t classes)
      : Network(stream, inputs, hidden, classes), ranks_(ranks) {
    std::size_t size = 1;
    for (const Matrix& parameter : parameters_) size += parameter.size();
    sums_ = Matrix({size}, "loss and steps");
    loss_ = sums_.slice(0, 1).reshaped({});
    for (std::size_t i = 0, at = 1; i < steps_.size(); at += parameters_[i++].size())
      steps_[i] = sums_.slice(at, at + parameters_[i].size()).reshaped(parameters_[i].shape());
  }

  void train(const Matrix& batch, const mlp::Labels& labels, const mlp::Rate& rate,
             const Matrix& loss) override {
    const auto [begin, end] = mpi::Layout::blocks(ranks_, batch.shape()).box()[0];
    const double share = static_cast<double>(end - begin) / batch.shape()[0];
    if (begin == end) {
      ops::assign(stream_, sums_, 0);
    } else {
      add_step(batch.slice(begin, end), labels.slice(begin, end), rate, loss_, steps_, share, 0);
      ops::assign(stream_, loss_, loss_ * share);
    }
    mpi::all_reduce(stream_, ranks_, sums_);
    for (std::size_t i = 0; i < steps_.size(); ++i)
      ops::assign(stream_, parameters_[i], parameters_[i] + steps_[i]);
    ops::copy(stream_, loss_, loss);
  }

 private:
  mpi::Communicator ranks_;
  /// `loss_` and `steps_` are slices of `sums_`, so that one collective sums them all.
  Matrix sums_;
  Matrix loss_;
  Parameters steps_;
};

int run(const cli::Flags& flags) {
  const mpi::Communicator ranks;
  if (ranks.rank() != 0) std::cout.setstate(std::ios::failbit);
  const auto make = [&](const auto&... arguments) {
    return std::make_unique<SharedNetwork>(ranks, arguments...);
  };
  return classifier::train(flags, {.make = make, .rate = 0.1, .is_captured = false});
}

}  // namespace

int main(int argc, char** argv) {
  return cli::run(argc, argv, {kUsage, classifier::training_flags()}, run);
}
