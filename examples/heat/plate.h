// Heat spreading through a plate whose blocks are on different devices.
#pragma once

#include <cstdint>
#include <vector>

#include "ferry/ferry.h"

namespace heat {

/// Enqueues the kernel. `tall` is a block with one more row above and below, and `wide` the same
/// with one more column on each side. One view around both would do too, but would fetch four
/// corners that nobody reads.
void relax_block(const ferry::Stream& stream, const ferry::TensorView<float>& tall,
                 const ferry::TensorView<float>& wide, const ferry::TensorView<float>& out);

class Plate {
 public:
  /// Cuts the inner cells of `grid` into `rows` x `columns` blocks, and gives them to `devices` in
  /// row-major order. Each block has a stream of its own. The grid is overwritten.
  Plate(const ferry::SharedTensor<float>& grid, const std::vector<ferry::Device>& devices,
        std::int64_t rows, std::int64_t columns);

  /// Enqueues one step: each inner cell becomes the mean of its four neighbours.
  void step();
  /// Events that complete when all steps so far have ended.
  std::vector<ferry::Event> record() const;

  const ferry::SharedTensor<float>& grid() const { return now_; }
  /// What has arrived on the blocks' devices for their steps. Bytes that pass through the host on
  /// their way from one device to another count once.
  std::uint64_t bytes_arrived() const { return bytes_arrived_; }

 private:
  struct Block {
    ferry::Stream stream;
    ferry::Interval rows;
    ferry::Interval columns;
  };

  ferry::SharedTensor<float> now_;
  ferry::SharedTensor<float> next_;
  std::vector<Block> blocks_;
  std::uint64_t bytes_arrived_ = 0;
};

/// A cold plate with a hot upper edge and some hot discs.
ferry::SharedTensor<float> make_grid(std::int64_t rows, std::int64_t columns);

}  // namespace heat
