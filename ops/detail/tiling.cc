#include "ferry/ops/detail/tiling.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace ferry::ops::detail {
namespace {

// Time is counted in bytes: one unit is what a byte takes to cross the link. The figures are rough
// ones for a data-centre GPU on PCIe. They only rank the tilings that fit.
constexpr double kMultiplyAddsPerByte = 500;
constexpr double kTensorCoreSpeedUp = 10;
// Loading and storing an element of c takes about as long as adding this many terms to it.
constexpr double kTermsPerVisit = 100;
constexpr double kBytesPerRound = 1 << 20;
// Each row of a pitched copy costs this much besides its bytes.
constexpr double kBytesPerRow = 256;
// Thinner tiles than this wait for the link, so a second stream would only shorten their rows.
constexpr double kShortestHalf = 1024;
// With less memory than this, the three figures above are scaled down in proportion, so that a
// small budget gets tilings of the same form as a large budget.
constexpr double kAmpleRoom = 64 << 20;
// Transfers that overlap the work still count a little, since other work may want the link.
constexpr double kWeightOfHiddenTraffic = 1.0 / 16;

// Devices round each allocation up to a multiple of this.
constexpr double kGranule = 256;
// With k whole, thinner tiles than this would spend their time moving the same panels again.
constexpr std::int64_t kThinnestWithWholeK = 16;

std::int64_t parts_of(std::int64_t extent, std::int64_t each) {
  return extent == 0 ? 1 : (extent + each - 1) / each;
}

/// Rounds up to a length that suits the kernels' own tiles and keeps rows aligned.
std::int64_t rounded(std::int64_t length) {
  const std::int64_t unit = length >= 1024 ? 128 : length >= 32 ? 8 : 1;
  return (length + unit - 1) / unit * unit;
}

/// The whole extent, and then ever shorter lengths that cut it into nearly equal parts.
std::vector<std::int64_t> lengths_for(std::int64_t extent, std::int64_t shortest) {
  std::vector<std::int64_t> lengths{extent};
  for (std::int64_t parts = 2; lengths.back() > shortest;
       parts += std::max<std::int64_t>(parts / 4, 1)) {
    const std::int64_t length = std::max(rounded(parts_of(extent, parts)), shortest);
    if (length < lengths.back()) lengths.push_back(length);
  }
  return lengths;
}

Sizes tile_of(Sizes round, double shortest_half) {
  std::int64_t& longer = round.m > round.n ? round.m : round.n;
  const std::int64_t half = rounded(parts_of(longer, 2));
  if (round.batch == 1 && static_cast<double>(std::min({round.m, round.n, half})) >= shortest_half)
    longer = half;
  return round;
}

/// The extents of a, b and c, as rows and columns.
std::array<std::array<std::int64_t, 2>, 3> matrices_of(const Sizes& sizes) {
  return {{{sizes.m, sizes.k}, {sizes.k, sizes.n}, {sizes.m, sizes.n}}};
}

/// Keeps the best of the tilings that it is shown.
class Contest {
 public:
  explicit Contest(const TilingProblem& problem)
      : problem_(problem), scale_(std::min(static_cast<double>(problem.room) / kAmpleRoom, 1.0)) {}

  /// Returns false if there would be so many rounds that no smaller ones can win either.
  bool consider(const Sizes& round) {
    const Sizes& all = problem_.sizes;
    const Sizes parts{parts_of(all.batch, round.batch), parts_of(all.m, round.m),
                      parts_of(all.n, round.n), parts_of(all.k, round.k)};
    if (best_ && work_of(parts) + overhead_of(parts) >= best_time_) return false;
    Tiling tiling{round, tile_of(round, std::max(kShortestHalf * scale_, 32.0))};
    const auto whole = matrices_of(round), each = matrices_of(tiling.tile),
               cuts = matrices_of(parts);
    double bytes = 0;
    for (std::size_t i = 0; i < 3; ++i) {
      tiling.copies[i] = parts.batch == 1 && cuts[i][0] == 1 && cuts[i][1] == 1 ? 1 : 2;
      const double one = std::ceil(bytes_of(round.batch, each[i]) / kGranule) * kGranule;
      if (one > static_cast<double>(problem_.largest_allocation)) return true;
      bytes += one * tiling.copies[i] * (whole[i] == each[i] ? 1 : 2);
    }
    if (bytes > static_cast<double>(problem_.room)) return true;
    tiling.bytes = static_cast<std::uint64_t>(bytes);
    for (const bool by_rows : {true, false}) {
      tiling.by_rows = by_rows;
      const double time = time_of(tiling, parts);
      if (best_ && time >= best_time_) continue;
      best_ = tiling;
      best_time_ = time;
    }
    return true;
  }

  const std::optional<Tiling>& best() const { return best_; }

 private:
  double bytes_of(std::int64_t batch, const std::array<std::int64_t, 2>& matrix) const {
    return static_cast<double>(problem_.dtype.size) * batch * matrix[0] * matrix[1];
  }

  /// For all of one operand to cross the link once, by tiles.
  double crossing(std::size_t operand, const Sizes& tile) const {
    const auto matrix = matrices_of(problem_.sizes)[operand];
    const std::size_t along = problem_.lies_by_columns[operand] ? 0 : 1;
    const std::int64_t runs = parts_of(matrix[along], matrices_of(tile)[operand][along]);
    const double rows =
        runs == 1 ? 0 : static_cast<double>(runs) * problem_.sizes.batch * matrix[1 - along];
    return bytes_of(problem_.sizes.batch, matrix) + rows * kBytesPerRow * scale_;
  }

  double work_of(const Sizes& parts) const {
    const Sizes& all = problem_.sizes;
    const bool tensor_cores = problem_.dtype.size == 2 || problem_.allow_tf32;
    const double rate = kMultiplyAddsPerByte * (tensor_cores ? kTensorCoreSpeedUp : 1);
    return (all.k + kTermsPerVisit * parts.k) * all.batch * all.m * all.n / rate;
  }

  double overhead_of(const Sizes& parts) const {
    return kBytesPerRound * scale_ * parts.batch * parts.m * parts.n * parts.k;
  }

  double time_of(const Tiling& tiling, const Sizes& parts) const {
    const Sizes& all = problem_.sizes;
    const Sizes& tile = tiling.tile;
    // With k whole, a panel stays for as long as the blocks that follow each other share it.
    const bool a_stays = parts.k == 1 && (tiling.by_rows || parts.m == 1);
    const bool b_stays = parts.k == 1 && (!tiling.by_rows || parts.n == 1);
    const double traffic = crossing(0, tile) * (a_stays ? 1 : parts.n) +
                           crossing(1, tile) * (b_stays ? 1 : parts.m) + crossing(2, tile);

    // Nothing hides the first tile's uploads or the last tile's download.
    double ends = 0;
    for (const auto& matrix : matrices_of(tile)) ends += bytes_of(tile.batch, matrix);
    // A tile of another size cannot take over the memory of an old one, and allocating may stall
    // the device. That happens about once for each block.
    const bool ragged =
        all.m % tile.m != 0 || all.n % tile.n != 0 || (parts.k > 1 && all.k % tile.k != 0);
    const double blocks = static_cast<double>(parts.batch) * parts.m * parts.n;
    const double stalls = ragged ? (parts.k > 1 ? blocks : std::sqrt(blocks)) * ends * scale_ : 0;

    return std::max(work_of(parts), traffic) + traffic * kWeightOfHiddenTraffic + ends + stalls +
           overhead_of(parts);
  }

  const TilingProblem& problem_;
  const double scale_;
  std::optional<Tiling> best_;
  double best_time_ = 0;
};

}  // namespace

std::optional<Tiling> choose_tiling(const TilingProblem& problem) {
  const Sizes& all = problem.sizes;
  Contest contest(problem);
  for (const std::int64_t batch : lengths_for(all.batch, 1))
    contest.consider({batch, all.m, all.n, all.k});

  const bool whole_k = problem.dtype.size == 2;
  const std::int64_t thinnest = whole_k ? kThinnestWithWholeK : 1;
  const std::vector<std::int64_t> across = lengths_for(all.n, thinnest);
  const std::vector<std::int64_t> terms = lengths_for(all.k, whole_k ? all.k : 1);
  for (const std::int64_t m : lengths_for(all.m, thinnest)) {
    for (const std::int64_t n : across) {
      for (const std::int64_t k : terms) {
        if (!contest.consider({1, m, n, k})) break;
      }
    }
  }
  return contest.best();
}

}  // namespace ferry::ops::detail
