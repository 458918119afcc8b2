#include "ferry/ops/detail/pieces.h"

#include <algorithm>
#include <deque>
#include <optional>

#include "ferry/ops/detail/room.h"
#include "ferry/ops/detail/stages.h"
#include "ferry/ops/detail/task.h"
#include "ferry/ops/detail/turn.h"

namespace ferry::ops::detail {
namespace {

using Extents = std::vector<std::int64_t>;
using Hold = std::shared_ptr<void>;

// One piece is arriving while the one before it is worked on and the one before that is leaving.
constexpr std::uint64_t kPiecesAtOnce = 4;

Extents extents_of(const Shape& shape) { return {shape.extents().begin(), shape.extents().end()}; }

/// The job's inputs, and then its outputs.
std::vector<Input> operands_of(const Job& job, const Listing& listing) {
  std::vector<Input> operands(listing.inputs.begin(), listing.inputs.end());
  for (const Result& result : job.results) operands.push_back({&result.out, kNoAxis});
  return operands;
}

bool is_cut_along(const Input& operand, std::size_t axis) {
  const Shape& shape = operand.view->shape();
  return shape[axis] != 1 && std::cmp_not_equal(shape.rank() - 1 - axis, operand.axis);
}

std::uint64_t bytes_in(const Input& operand, const Extents& piece) {
  if (!operand.view) return 0;
  const Shape& shape = operand.view->shape();
  std::uint64_t bytes = operand.view->dtype().size;
  for (std::size_t axis = 0; axis < shape.rank(); ++axis)
    bytes *= is_cut_along(operand, axis) ? piece[piece.size() - shape.rank() + axis] : shape[axis];
  return bytes;
}

/// Chooses the shape of a job's pieces.
class Cutting {
 public:
  Cutting(const Job& job, std::span<const Input> operands, const Plan& plan)
      : job_(job), operands_(operands), may_cut_rows_(!job.kept || only_reduces(job)) {
    // Few of a long formula's temporaries exist at once.
    for (std::size_t i = 0; i < std::min(plan.temporaries.size(), kMostOperands); ++i)
      temporary_bytes_ += size_of(plan.temporaries[i].stored);
  }

  std::uint64_t bytes(const Extents& piece) const {
    std::uint64_t total = temporary_bytes_ * Shape(piece).size();
    for (const Input& operand : operands_) total += bytes_in(operand, piece);
    return total;
  }

  /// Halves the outermost axis that makes a real difference, so that pieces are long runs of
  /// memory, until a piece has at most `most` bytes.
  std::optional<Extents> piece_within(std::uint64_t most) const {
    Extents piece = extents_of(job_.shape);
    while (bytes(piece) > most) {
      std::optional<Extents> best;
      for (std::size_t axis = 0; axis < piece.size(); ++axis) {
        Extents half = piece;
        half[axis] = (half[axis] + 1) / 2;
        if (!is_allowed(half, axis) || bytes(half) >= bytes(best.value_or(piece))) continue;
        best = half;
        if (bytes(half) <= bytes(piece) / 5 * 4) break;
      }
      if (!best) return std::nullopt;
      piece = *best;
    }
    return piece;
  }

 private:
  bool is_folded(std::size_t axis) const { return job_.kept && (*job_.kept)[axis] == 1; }

  bool is_allowed(const Extents& piece, std::size_t cut) const {
    if (!is_folded(cut)) return true;
    // If rows are cut, each piece stores a partial result for each of its rows. Rows must stay long
    // enough that those results are small beside the piece.
    constexpr std::int64_t kShortestRow = 32;
    std::int64_t columns = 1;
    for (std::size_t axis = 0; axis < piece.size(); ++axis)
      columns *= is_folded(axis) ? piece[axis] : 1;
    return may_cut_rows_ && columns >= kShortestRow;
  }

  const Job& job_;
  std::span<const Input> operands_;
  bool may_cut_rows_;
  std::uint64_t temporary_bytes_ = 0;
};

/// The shape of the pieces, and memory for the first few, allocated in advance. Only allocating can
/// tell how much of the device others have taken. Holding the memory also stops the core from
/// allocating a whole operand when it is asked for one piece.
struct PieceReserve {
  Extents piece;
  std::deque<std::vector<Hold>> pieces;
};

std::optional<PieceReserve> reserve_within(const Stream& stream, const Job& job,
                                           const Cutting& cutting, std::span<const Input> operands,
                                           std::uint64_t room) {
  // Nothing overlaps the first upload or the last download, so they should be a small part of all.
  const std::uint64_t total = cutting.bytes(extents_of(job.shape));
  std::uint64_t most =
      std::min(room / kPiecesAtOnce, std::max<std::uint64_t>(total / 32, 32 << 20));
  if (const std::uint64_t largest = stream.device().hardware().largest_allocation; largest != 0)
    most = std::min(most, largest);
  std::optional<Extents> piece = cutting.piece_within(most);
  // Some operand cannot be cut, so there is no room to overlap.
  if (!piece) piece = cutting.piece_within(room);
  if (!piece) return std::nullopt;
  PieceReserve reserve{*piece};
  if (is_captured()) return reserve;
  const std::uint64_t each = std::max<std::uint64_t>(cutting.bytes(*piece), 1);
  for (std::uint64_t held = each; held <= std::min(room, total); held += each) {
    std::vector<Hold>& holds = reserve.pieces.emplace_back();
    for (const Input& operand : operands) {
      const auto access =
          AnyTensor(DType::kUInt8, {bytes_in(operand, *piece)}, "an operation's piece")
              .write_only(stream);
      holds.push_back(access.retain());
    }
  }
  // With an event recorded here, an upload into this memory waits only for this point, and not for
  // work that is enqueued later.
  stream.record();
  return reserve;
}

/// Enqueues the pieces. The caller runs ahead of the device, so one piece's uploads start while the
/// piece before it is being worked on.
class PiecePipeline {
 public:
  PiecePipeline(const Stream& stream, const Job& job, const Listing& listing, PieceReserve reserve)
      : stream_(stream),
        device_(stream.device()),
        job_(job),
        listing_(listing),
        plan_(plan_for(listing)),
        reserve_(std::move(reserve)) {
    for (const Result& result : job.results) {
      sends_home_.push_back(result.out.size_bytes() > room_on(device_) / kPiecesAtOnce &&
                            !result.out.is_current(device_));
    }
  }

  void run() {
    Extents origin(job_.shape.rank());
    for (bool is_done = false; !is_done;) {
      run_piece(origin);
      Turn::note_progress();
      is_done = true;
      for (std::size_t axis = origin.size(); is_done && axis-- > 0;) {
        origin[axis] += reserve_.piece[axis];
        is_done = origin[axis] >= job_.shape[axis];
        if (is_done) origin[axis] = 0;
      }
    }
  }

 private:
  /// An output with a value for each row has an index along the folded axes for each piece.
  AnyView block_of(const Input& operand, bool is_per_row, const Extents& origin,
                   const Extents& extents) const {
    const Shape& shape = operand.view->shape();
    std::vector<Interval> box;
    for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
      const std::size_t at = origin.size() - shape.rank() + axis;
      const std::int64_t piece = origin[at] / reserve_.piece[at];
      box.push_back(!is_cut_along(operand, axis) ? Interval(0, shape[axis])
                    : is_per_row && (*job_.kept)[at] == 1
                        ? Interval(piece, piece + 1)
                        : Interval(origin[at], origin[at] + extents[at]));
    }
    return operand.view->block(box);
  }

  void run_piece(const Extents& origin) {
    Extents extents = reserve_.piece;
    Extents kept = extents;
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      extents[axis] = std::min(extents[axis], job_.shape[axis] - origin[axis]);
      kept[axis] = job_.kept && (*job_.kept)[axis] == 1 ? 1 : extents[axis];
    }
    const Shape shape(extents), kept_shape(kept);
    const Region region{shape, &kept_shape, job_.shape, job_.kept, origin};
    std::deque<AnyView> blocks;
    std::vector<Input> inputs(listing_.inputs.begin(), listing_.inputs.end());
    for (Input& input : inputs) {
      if (input.view) input.view = &blocks.emplace_back(block_of(input, false, origin, extents));
    }
    std::vector<const AnyView*> outputs;
    outputs.reserve(job_.results.size());
    for (const Result& result : job_.results) {
      outputs.push_back(&blocks.emplace_back(
          block_of({&result.out, kNoAxis}, result.is_per_row, origin, extents)));
    }

    const auto work = [&] {
      run_plan(job_.name, stream_, plan_, region, inputs,
               {listing_.numbers.data(), listing_.numbers.size()}, outputs);
    };
    if (is_captured()) return work();
    earlier_ = std::exchange(current_, {});
    if (!reserve_.pieces.empty()) reserve_.pieces.pop_front();
    const bool has_room = finds_room([&] {
      for (const Input& input : inputs) {
        if (!input.view) continue;
        input.view->prefetch(stream_);
        keep(*input.view);
      }
      work();
    });
    if (!has_room) {
      // Out of memory after all: another thread has taken the room, or a piece was part of a larger
      // copy on the device, all of which had to stay.
      reserve_.pieces.clear();
      earlier_.clear();
      current_.clear();
      work();
    }
    // An output is not on the device if this piece fell back to the host.
    for (const AnyView* output : outputs) {
      if (output->is_current(device_)) keep(*output);
    }
    // The next user of this piece's memory can then wait for this event, and not for later pieces.
    stream_.record();
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (sends_home_[i]) outputs[i]->prefetch(host());
    }
  }

  void keep(const AnyView& view) {
    const auto access = view.read(stream_);
    current_.push_back(access.retain());
  }

  const Stream& stream_;
  const Device device_;
  const Job& job_;
  const Listing& listing_;
  const std::shared_ptr<const Plan> plan_;
  PieceReserve reserve_;
  // An output that cannot stay goes to the host as it is made.
  std::vector<bool> sends_home_;
  // The memory of this piece and of the one before. Evicting from those would make an upload wait
  // for the very work that it should overlap.
  std::vector<Hold> current_, earlier_;
};

/// Runs a reduction whose rows are cut. Each piece is reduced to partial results in a temporary,
/// and then the temporary is reduced.
void fold_by_pieces(const Stream& stream, const Job& job, PieceReserve reserve) {
  Extents counts = extents_of(job.shape);
  for (std::size_t axis = 0; axis < counts.size(); ++axis) {
    if ((*job.kept)[axis] == 1)
      counts[axis] = (counts[axis] + reserve.piece[axis] - 1) / reserve.piece[axis];
  }
  const Shape shape(counts);
  std::deque<AnyView> partials;
  std::deque<Expr> formulas;
  std::vector<Result> results;
  const auto partial_of = [&](const Expr& fold) {
    const DType dtype = dtype_computed(job.name, fold, job.results[0].out.dtype());
    partials.emplace_back(AnyTensor(dtype, shape, "a value for each piece"));
    results.push_back({partials.back(), formulas.emplace_back(fold), true});
    return Expr(partials.back());
  };
  const std::vector<Expr> folds = first_folds(job);
  std::vector<Expr> replacements;
  for (const Expr& fold : folds) {
    const Node& node = Graph::root(fold);
    if (!finds_position(node.op)) {
      replacements.push_back(Graph::fold(node.op, partial_of(fold)));
      continue;
    }
    const Op extreme = node.op == Op::kArgmax ? Op::kMax : Op::kMin;
    const Expr values = partial_of(Graph::fold(extreme, Graph::formula(node.operands[0])));
    const Expr is_best = equal(values, Graph::fold(extreme, values)) + not_equal(values, values);
    replacements.push_back(Graph::fold(Op::kMin, select(is_best, partial_of(fold), INT64_MAX)));
  }
  const Job by_pieces{job.name, job.shape, results, job.kept};
  const Listing listing(by_pieces);
  PiecePipeline(stream, by_pieces, listing, std::move(reserve)).run();
  evaluate_replacing(stream, job, shape, folds, replacements);
}

}  // namespace

bool may_fit(const Device& device, const Job& job, const Listing& listing) {
  const std::uint64_t room = room_on(device);
  const auto total = [&](auto is_counted) {
    std::uint64_t bytes = 0;
    for (const Input& input : listing.inputs)
      bytes += input.view && is_counted(*input.view, true) ? input.view->size_bytes() : 0;
    for (const Result& result : job.results)
      bytes += is_counted(result.out, false) ? result.out.size_bytes() : 0;
    return bytes;
  };
  if (total([](const AnyView&, bool) { return true; }) <= room) return true;
  // An operand that is already on the device may be borrowed memory, which no budget counts.
  return total([&](const AnyView& x, bool is_input) {
           return !x.is_current(device) && !(is_input && x.aliases(job.results[0].out));
         }) <= room;
}

bool row_may_fit(const Device& device, const Job& job, const Listing& listing) {
  const std::uint64_t columns = job.shape.size() / job.kept->size();
  const std::uint64_t each = (listing.inputs.size() + job.results.size()) * sizeof(double);
  return device.is_host() || columns <= room_on(device) / kPiecesAtOnce / each;
}

void evaluate_in_pieces(const Stream& stream, const Job& job, const Listing& listing) {
  const Device device = stream.device();
  for (const Input& input : listing.inputs) {
    if (input.view) require_readable(device, *input.view);
  }
  const Turn turn(device);
  const std::vector<Input> operands = operands_of(job, listing);
  const Cutting cutting(job, operands, *plan_for(listing));
  std::optional<PieceReserve> reserve;
  std::uint64_t room = std::min(room_on(device), cutting.bytes(extents_of(job.shape)) * 2);
  while (!finds_room([&] { reserve = reserve_within(stream, job, cutting, operands, room); }))
    room = room / 4 * 3;
  if (!reserve) refuse_for_room(job.name, device, "pieces");

  for (std::size_t axis = 0; job.kept && axis < job.shape.rank(); ++axis) {
    if ((*job.kept)[axis] == 1 && reserve->piece[axis] != job.shape[axis])
      return fold_by_pieces(stream, job, std::move(*reserve));
  }
  PiecePipeline(stream, job, listing, std::move(*reserve)).run();
}

}  // namespace ferry::ops::detail
