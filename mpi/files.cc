#include "ferry/mpi/files.h"

#include <algorithm>

#include "ferry/backends/native/host.h"
#include "ferry/interop/npy_parts.h"
#include "ferry/mpi/collectives.h"
#include "ferry/mpi/detail/check.h"
#include "ferry/mpi/detail/tensor_state.h"

namespace ferry::mpi {
namespace {

namespace fs = std::filesystem;
using detail::Tile;

constexpr std::size_t kLongestStretch = std::size_t{4} << 20;

/// Collective. Gives every rank the text of `root`.
///
/// Here and in `Teamwork::settle`, the buffer is a tensor that owns its memory, not a borrowed
/// variable: if the collective fails, MPI may still write to the buffer after the function returns.
std::string text_of(const Communicator& ranks, int root, std::string text) {
  constexpr std::size_t kLongest = 8192;  // Twice the longest path.
  const SharedTensor<char> letters({kLongest});
  text.resize(kLongest - 1);
  {
    const auto out = letters.write_only(host());
    std::copy_n(text.c_str(), kLongest, out.data());
  }
  broadcast(host(), ranks, letters, root);
  const auto in = letters.read(host());
  return in.data();
}

/// Makes one rank's I/O error an error on all ranks. `attempt` catches a local error and keeps it,
/// so that the rank goes on making the same collective calls as the others until `settle`.
class Teamwork {
 public:
  Teamwork(const Communicator& ranks, const char* verb, const fs::path& path)
      : ranks_(ranks),
        opening_(std::string("cannot ") + verb + " " + path.string() + " on rank ") {}

  /// Runs `action`, unless an earlier one has failed on this rank.
  template <class Action>
  void attempt(Action action) {
    try {
      if (!error_) action();
    } catch (...) {
      error_ = detail::current_error(opening_ + std::to_string(ranks_.rank()) + ": ");
    }
  }

  /// Collective. Throws `kIo` on every rank, with the error of the lowest rank that has one.
  void settle() const {
    const SharedTensor<int> first({});
    {
      const auto out = first.write_only(host());
      *out.data() = error_ ? ranks_.rank() : ranks_.size();
    }
    all_reduce(host(), ranks_, first, Reduction::kMinimum);
    const auto in = first.read(host());
    if (*in.data() != ranks_.size())
      throw Error(ErrorCode::kIo, text_of(ranks_, *in.data(), error_ ? error_->what() : ""));
  }

 private:
  const Communicator& ranks_;
  std::string opening_;
  std::optional<Error> error_;
};

void copy_share(const ferry::detail::StoredNpy& stored, const Layout& layout, const AnyView& to) {
  if (to.size() == 0) return;
  const detail::Distribution& distribution = *detail::Layouts::of(layout);
  const Tile frame = distribution.share_of(detail::Layouts::rank_of(layout)).frame;
  const AnyView from = stored.elements.reshaped(distribution.shape());
  const AnyView packed = to.reshaped(detail::shape_of(frame));
  for (const detail::Move& move : moves_of(frame, detail::whole(distribution.shape()), frame))
    select(packed, move.to).copy_from(host(), select(from, move.from));
  // The tensor is new, so `to` is a whole patch and therefore dense.
  if (stored.is_big_endian) ferry::detail::swap_bytes(ferry::AnyTensor::from_dense(to));
}

Box box_of(const Tile& tile) {
  Box box;
  for (const detail::IndexSet& set : tile) box.emplace_back(set.front().begin, set.front().end);
  return box;
}

/// Cuts the tensor into stretches that are contiguous in the file, and deals them out to the ranks.
/// Each is read through a snapshot, so that the rank does not keep a copy of what it has saved.
void write_elements(const AnyTensor& tensor, const fs::path& file, std::uint64_t offset,
                    Teamwork& team) {
  const Communicator& ranks = tensor.communicator();
  const Shape axes = detail::with_an_axis(tensor.shape());
  const std::size_t size = tensor.dtype().size;
  const std::size_t most =
      std::min(kLongestStretch / size, (axes.size() + ranks.size() - 1) / ranks.size());
  const std::vector<Tile> stretches =
      detail::cut(detail::whole(axes), static_cast<std::int64_t>(most));
  for (std::size_t first = 0; first < stretches.size(); first += ranks.size()) {
    std::vector<Box> boxes(ranks.size(), Box{{0, 0}});
    std::uint64_t own_offset = 0;
    for (int rank = 0; rank < ranks.size() && first + rank < stretches.size(); ++rank) {
      boxes[rank] = box_of(stretches[first + rank]);
      if (rank == ranks.rank()) own_offset = offset;
      offset += detail::size_of(stretches[first + rank]) * size;
    }
    const AnyView stretch = ferry::detail::Handles::state(tensor)->snapshot().access(
        host(), Layout::boxes(ranks, tensor.shape(), boxes), detail::Mode::kRead);
    if (stretch.size() != 0)
      team.attempt([&] { ferry::detail::write_at(file, own_offset, stretch); });
  }
  team.attempt([&] { ferry::detail::wait_for_disk(file); });
}

}  // namespace

AnyTensor load_npy(const Communicator& ranks, const fs::path& path,
                   const std::function<Layout(const Shape&)>& layout_for) {
  Teamwork team(ranks, "load", path);
  ferry::detail::StoredNpy stored;
  team.attempt([&] {
    // Each rank would take some of a pipe's bytes.
    if (fs::is_fifo(path)) throw Error(ErrorCode::kIo, "it is a pipe, not a file");
    stored = ferry::detail::map_npy(path);
  });
  team.settle();
  const Shape& shape = stored.elements.shape();
  AnyTensor tensor(ranks, stored.elements.dtype(), shape, path.filename());
  const Layout layout = layout_for ? layout_for(shape) : Layout::blocks(ranks, shape);
  const AnyView share = tensor.write_only(host(), layout);
  team.attempt([&] { copy_share(stored, layout, share); });
  team.settle();
  return tensor;
}

void save_npy(const fs::path& path, const AnyTensor& tensor) {
  const Communicator& ranks = tensor.communicator();
  Teamwork team(ranks, "save", path);
  std::string header;
  std::optional<ferry::detail::Replacement> replacement;
  const std::string first_path = text_of(ranks, 0, path.string());
  team.attempt([&] {
    if (path != first_path) throw Error(ErrorCode::kIo, "rank 0 is saving to " + first_path);
    header = ferry::detail::npy_header(tensor.dtype(), tensor.shape());
    if (ranks.rank() == 0) replacement.emplace(path, header);
  });
  team.settle();
  write_elements(tensor, text_of(ranks, 0, replacement ? replacement->path().string() : ""),
                 header.size(), team);
  team.settle();
  if (replacement) team.attempt([&] { replacement->commit(); });
  team.settle();
}

}  // namespace ferry::mpi
