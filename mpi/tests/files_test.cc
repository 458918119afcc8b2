// Loading and saving .npy files by parts.
#include "ferry/interop/files.h"

#include "mpi/tests/ranks.h"
#include "tests/support/files.h"

namespace ferry::testing {
namespace {

using mpi::Communicator;
using mpi::Layout;

/// The first rank's, on all.
class SharedFolder {
 public:
  explicit SharedFolder(const Communicator& ranks) : ranks_(ranks), path_(own_.path()) {
    mpi::broadcast(host(), ranks, borrow(std::span(path_)), 0);
  }
  ~SharedFolder() { ranks_.synchronize(); }
  SharedFolder(const SharedFolder&) = delete;
  SharedFolder& operator=(const SharedFolder&) = delete;

  std::string operator/(const std::string& name) const { return path_ + "/" + name; }
  std::ptrdiff_t files() const {
    return std::distance(std::filesystem::directory_iterator(path_), {});
  }

 private:
  const Communicator& ranks_;
  TemporaryFolder own_;
  std::string path_;
};

TEST(RankFiles, AnyShapeSavesAsOneProcessWouldAndLoadsBack) {
  on_first(3, [](const Communicator& ranks) {
    const SharedFolder folder(ranks);
    for (const Shape& shape : {Shape{7, 5}, Shape{1, 2, 11}, Shape{2}, Shape{0, 3}}) {
      const mpi::Tensor<int> x(ranks, shape);
      write_indices(host(), x,
                    Layout::blocks(ranks, shape, shape.rank() > 1 ? Shape{1, 3} : Shape{3}));
      mpi::save_npy(folder / "x.npy", x);
      const std::string alone = folder / std::to_string(ranks.rank());
      save_npy(alone, counting(shape));
      EXPECT_EQ(read_file(folder / "x.npy"), read_file(alone));
      const auto loaded = mpi::load_npy(ranks, folder / "x.npy", [&](const Shape& found) {
        return Layout::block_cyclic(ranks, found, {3}, {2});
      });
      EXPECT_EQ(contents(loaded.as<int>().read(host(), Layout::replicated(ranks, shape))),
                ramp(shape.size()));
    }
    if (ranks.rank() == 0) save_npy(folder / "x.npy", counting({}));
    ranks.synchronize();
    mpi::save_npy(folder / "y.npy", mpi::load_npy(ranks, folder / "x.npy"));
    EXPECT_EQ(read_file(folder / "x.npy"), read_file(folder / "y.npy"));
  });
}

TEST(RankFiles, NoRankHoldsItAllEvenInFortranOrderAndBigEndian) {
  on_first(6, [](const Communicator& ranks) {
    const SharedFolder folder(ranks);
    const Shape shape{600, 100};
    std::string header = "{'descr': '>i4', 'fortran_order': True, 'shape': (600, 100)}";
    header.resize(118, ' ');
    std::string bytes = std::string("\x93NUMPY\1\0\x76\0", 10) + header;
    for (int at = 0; at < 60000; ++at) {
      const int value = at % 600 * 100 + at / 600;
      bytes += {0, 0, static_cast<char>(value >> 8), static_cast<char>(value)};
    }
    if (ranks.rank() == 0) write_file(folder / "x.npy", bytes);
    ranks.synchronize();

    host().set_memory_budget(host().stats().allocated_bytes + bytes.size() * 2 / 3);
    const mpi::AnyTensor x = mpi::load_npy(ranks, folder / "x.npy", [&](const Shape&) {
      return Layout::blocks(ranks, shape, {2, 3});
    });
    EXPECT_EQ(ranks.traffic().bytes_received, 0);
    mpi::save_npy(folder / "y.npy", x);
    host().set_memory_budget(UINT64_MAX);
    EXPECT_EQ(contents(ferry::load_npy(folder / "y.npy").as<int>()), ramp(shape.size()));
  });
}

TEST(RankFiles, OneRanksTroubleIsAnErrorOnAllAndKeepsTheOldFile) {
  on_first(3, [](const Communicator& ranks) {
    const SharedFolder folder(ranks);
    const mpi::Tensor<int> x(ranks, {6}), unwritten(ranks, {6});
    write_indices(host(), x, Layout::blocks(ranks, {6}));
    mpi::save_npy(folder / "x.npy", x);
    EXPECT_FERRY_ERROR(mpi::load_npy(ranks, folder / (ranks.rank() == 2 ? "none" : "x.npy")), kIo,
                       "none on rank 2: No such file");
    EXPECT_FERRY_ERROR(mpi::save_npy(folder / std::to_string(ranks.rank()), x), kIo,
                       "on rank 1: rank 0 is saving to");
    EXPECT_FERRY_ERROR(mpi::save_npy(folder / "none/x.npy", x), kIo, "on rank 0: No such file");
    EXPECT_FERRY_ERROR(mpi::save_npy(folder / "x.npy", unwritten), kUninitialized, "nobody wrote");
    ranks.synchronize();
    EXPECT_EQ(folder.files(), 1);
    EXPECT_EQ(contents(ferry::load_npy(folder / "x.npy").as<int>()), ramp(6));
  });
}

}  // namespace
}  // namespace ferry::testing
