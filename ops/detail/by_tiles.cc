#include "ferry/ops/detail/by_tiles.h"

#include <array>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "ferry/ops/detail/tiling.h"
#include "ferry/ops/detail/turn.h"

namespace ferry::ops::detail {
namespace {

/// The part of `whole` that starts at `first` and has `sizes`, or less at the far edges.
Product part_of(const Product& whole, const Sizes& first, const Sizes& sizes) {
  const Sizes all = whole.sizes();
  const auto along = [&](std::int64_t Sizes::* axis) {
    return Interval(first.*axis, std::min(first.*axis + sizes.*axis, all.*axis));
  };
  const auto block = [&](const AnyView& x, Interval rows, Interval columns) {
    return x.shape().rank() == 2 ? x.block({rows, columns})
                                 : x.block({along(&Sizes::batch), rows, columns});
  };
  const Interval m = along(&Sizes::m), n = along(&Sizes::n), k = along(&Sizes::k);
  Product part{block(whole.a, m, k), block(whole.b, k, n), block(whole.c, m, n), whole.options};
  if (first.k != 0) part.options.beta = 1;
  return part;
}

/// The tiles of one round: the whole round, or its two halves. See `Tiling::tile`.
std::vector<Product> tiles_of(const Product& round, const Sizes& tile) {
  const Sizes sizes = round.sizes();
  std::vector<Product> tiles;
  for (std::int64_t i = 0; i < sizes.m; i += tile.m) {
    for (std::int64_t j = 0; j < sizes.n; j += tile.n)
      tiles.push_back(part_of(round, {0, i, j, 0}, tile));
  }
  return tiles;
}

/// Allocates the memory that a tiling needs in advance, and holds it until the tiles need it. Only
/// allocating can tell how much of the device is taken by open accesses or by other programs.
/// Holding the memory also stops the core from allocating a whole operand when it is asked for one
/// tile.
class TileReserve {
 public:
  enum Operand { kA, kB, kC };

  /// Throws `kOutOfMemory`.
  TileReserve(const Stream& stream, const Product& product, const Tiling& tiling, bool packs)
      : device_(stream.device()) {
    if (is_captured()) return;
    const auto allocate = [&](const AnyView& like) {
      const auto access = AnyTensor(like.dtype(), like.shape(), "gemm's tile").write_only(stream);
      return access.retain();
    };
    const std::vector<Product> tiles = tiles_of(part_of(product, {}, tiling.round), tiling.tile);
    const auto reserve = [&](Operand operand, AnyView Product::* member, bool is_shared) {
      const int copies = tiling.copies[operand];
      if (copies == 1 && (product.*member).is_current(device_)) return;
      const std::size_t each = is_shared ? 1 : tiles.size();
      for (std::size_t i = 0; i < copies * each; ++i)
        blocks_[operand].push_back(allocate(tiles[i % each].*member));
    };
    reserve(kA, &Product::a, tiling.tile.m == tiling.round.m);
    reserve(kB, &Product::b, tiling.tile.n == tiling.round.n);
    reserve(kC, &Product::c, false);
    if (packs) {
      // Packed copies last for one tile, so it is enough to know that they fit.
      const std::array packed{allocate(tiles[0].a), allocate(tiles[0].b), allocate(tiles[0].c)};
    }
    // With an event recorded here, an upload into one of these blocks waits only for this point,
    // and not for work that is enqueued later.
    stream.record();
  }

  /// Hands a block to the pool if `tile` is about to need one. Once none is left, new tiles take
  /// the memory of old ones.
  void release_for(Operand operand, const AnyView& tile) {
    if (!blocks_[operand].empty() && !tile.is_current(device_)) blocks_[operand].pop_front();
  }
  void release_all() { blocks_ = {}; }

 private:
  Device device_;
  std::array<std::deque<std::shared_ptr<void>>, 3> blocks_;
};

struct TilePlan {
  Tiling tiling;
  TileReserve reserve;
};

/// The best tiling for which the device really has room.
std::optional<TilePlan> tile_plan_for(const Stream& stream, const Product& product,
                                      std::uint64_t room) {
  const Device device = stream.device();
  const bool packs = may_pack(device, product);
  TilingProblem problem{
      product.sizes(),
      product.c.dtype(),
      product.options.allow_tf32,
      {lies_by_columns(product.a), lies_by_columns(product.b), lies_by_columns(product.c)},
      packs ? room / 2 : room};
  if (const std::uint64_t largest = device.hardware().largest_allocation; largest != 0)
    problem.largest_allocation = largest;
  for (;;) {
    const std::optional<Tiling> tiling = choose_tiling(problem);
    if (!tiling) return std::nullopt;
    std::optional<TileReserve> reserve;
    if (finds_room([&] { reserve.emplace(stream, product, *tiling, packs); }))
      return TilePlan{*tiling, std::move(*reserve)};
    problem.room = tiling->bytes / 4 * 3;
  }
}

void multiply_within(const Stream& stream, const Product& product, std::uint64_t room);

/// Enqueues the rounds of one tiling. The caller runs ahead of the device, so a round's uploads
/// start while the round before it is being multiplied.
class TilePipeline {
 public:
  TilePipeline(const Stream& stream, const Product& product, TilePlan plan)
      : product_(product),
        tiling_(plan.tiling),
        reserve_(std::move(plan.reserve)),
        device_(stream.device()),
        sends_home_(tiling_.copies[TileReserve::kC] > 1 && !product.c.is_current(device_)),
        streams_{stream} {
    if (tiling_.tile == tiling_.round || is_captured()) return;
    streams_.push_back(device_.new_stream());
    streams_[1].wait(stream.record());
  }

  void run() {
    const Sizes all = product_.sizes();
    const Sizes& round = tiling_.round;
    const auto outer = tiling_.by_rows ? &Sizes::m : &Sizes::n;
    const auto inner = tiling_.by_rows ? &Sizes::n : &Sizes::m;
    Sizes at{};
    for (; at.batch < all.batch; at.batch += round.batch) {
      for (at.*outer = 0; at.*outer < all.*outer; at.*outer += round.*outer) {
        for (at.*inner = 0; at.*inner < all.*inner; at.*inner += round.*inner) {
          at.k = 0;
          do {
            run_round(part_of(product_, at, round), at.k + round.k >= all.k);
            at.k += round.k;
          } while (at.k < all.k);
        }
      }
    }
    if (streams_.size() > 1) streams_[0].wait(streams_[1].record());
  }

 private:
  void run_round(const Product& round, bool completes_block) {
    earlier_ = std::exchange(current_, {});
    const std::vector<Product> tiles = tiles_of(round, tiling_.tile);
    for (std::size_t i = 0; i < tiles.size(); ++i) {
      if (is_captured()) {
        run_alone(streams_[0], tiles[i]);
        continue;
      }
      run_tile(streams_[i], tiles[i]);
      Turn::note_progress();
      // The next user of this tile's memory can then wait for this event, and not for later rounds.
      streams_[i].record();
      if (completes_block && sends_home_) tiles[i].c.prefetch(host());
    }
  }

  void run_tile(const Stream& stream, const Product& tile) {
    const auto attempt = [&] {
      bring(stream, TileReserve::kA, tile.a);
      bring(stream, TileReserve::kB, tile.b);
      reserve_.release_for(TileReserve::kC, tile.c);
      if (tile.options.beta != 0) tile.c.prefetch(stream);
      multiply(stream, tile);
    };
    if (finds_room(attempt)) {
      // The tile is not on the device if its product fell back to the host.
      if (tile.c.is_current(device_)) keep(stream, tile.c);
      return;
    }
    // Out of memory after all: another thread has taken the room, or a tile was part of a larger
    // copy on the device, all of which had to stay.
    reserve_.release_all();
    earlier_.clear();
    current_.clear();
    run_alone(stream, tile);
  }

  void run_alone(const Stream& stream, const Product& tile) const {
    if (!finds_room([&] { multiply(stream, tile); }))
      multiply_within(stream, tile, tiling_.bytes / 4);
  }

  void bring(const Stream& stream, TileReserve::Operand operand, const AnyView& panel) {
    reserve_.release_for(operand, panel);
    panel.prefetch(stream);
    keep(stream, panel);
  }

  void keep(const Stream& stream, const AnyView& view) {
    const auto access = view.read(stream);
    current_.push_back(access.retain());
  }

  const Product& product_;
  const Tiling tiling_;
  TileReserve reserve_;
  const Device device_;
  // A result of several blocks cannot stay, so each goes to the host as soon as it is complete.
  const bool sends_home_;
  std::vector<Stream> streams_;
  // The memory of this round and of the one before. Evicting from those would move data twice, or
  // make an upload wait for the very work that it should overlap.
  std::vector<std::shared_ptr<void>> current_, earlier_;
};

void multiply_within(const Stream& stream, const Product& product, std::uint64_t room) {
  if (std::optional<TilePlan> plan = tile_plan_for(stream, product, room))
    return TilePipeline(stream, product, std::move(*plan)).run();
  const std::string name = stream.device().name();
  if (product.c.dtype().size != 2) refuse_for_room("gemm", stream.device(), "tiles");
  multiply(host(), product);
  trace_note("gemm fell back from " + name + " to the host, to keep its sums in float32");
}

}  // namespace

bool works_by_tiles(const Device& device) { return !device.is_host() && multiplies(device); }

void multiply_by_tiles(const Stream& stream, const Product& product) {
  const Device device = stream.device();
  require_readable(device, product.a);
  require_readable(device, product.b);
  if (product.options.beta != 0) require_readable(device, product.c);
  const Product apart = product.apart(host());
  const Turn turn(device);
  multiply_within(stream, apart, room_on(device));
}

}  // namespace ferry::ops::detail
