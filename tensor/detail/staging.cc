#include "ferry/tensor/detail/staging.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "ferry/backends/native/pages.h"
#include "ferry/framework/detail/parallel.h"
#include "ferry/tensor/detail/routes.h"

namespace ferry::detail {
namespace {

constexpr std::size_t kBufferBytes = std::size_t{2} << 20;
// Smaller pieces start the link sooner; larger ones cost fewer calls.
constexpr std::size_t kLeastPiece = std::size_t{256} << 10;
constexpr std::size_t kPieces = 16;
constexpr std::size_t kBuffersKept = 32;
// Packed regions keep their alignment to this, so that they can be moved in wide words.
constexpr std::size_t kWord = 16;

struct Buffer {
  const native::FlatBox box{kBufferBytes};
  const boost::any memory = box;
  Stamp busy;
};

struct Shelf {
  std::mutex mutex;
  std::vector<std::unique_ptr<Buffer>> buffers;
};

Shelf& shelf() {
  static Shelf& instance = *new Shelf;
  return instance;
}

/// A buffer that goes back with its work, and is not lent again before that has ended.
class Loan {
 public:
  Loan() = default;
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;

  ~Loan() {
    if (!buffer_) return;
    std::unique_lock lock(shelf().mutex);
    if (shelf().buffers.size() < kBuffersKept) {
      shelf().buffers.push_back(std::move(buffer_));
      return;
    }
    lock.unlock();
    buffer_->busy.wait_quietly();
  }

  /// Waits for this loan's last copy.
  Buffer& get(IPinning& pinning) {
    if (!buffer_) buffer_ = take();
    buffer_->busy.host_wait(Need::kData);
    Pages::of(buffer_->box)->pin(pinning);
    return *buffer_;
  }

 private:
  static std::unique_ptr<Buffer> take() {
    const std::lock_guard lock(shelf().mutex);
    auto& buffers = shelf().buffers;
    buffers.reserve(kBuffersKept);
    const auto idle = std::ranges::find_if(
        buffers, [](const auto& buffer) { return buffer->busy.poll() != Progress::kPending; });
    if (idle == buffers.end()) return std::make_unique<Buffer>();
    std::unique_ptr<Buffer> buffer = std::move(*idle);
    buffers.erase(idle);
    buffer->busy = {};
    return buffer;
  }

  std::unique_ptr<Buffer> buffer_;
};

/// What passes through a buffer at one time: from the source into it, and from it to the target.
struct Piece {
  std::vector<Region> in;
  std::vector<Region> out;
};

/// Hands the regions out in pieces, to any threads.
class Pieces {
 public:
  explicit Pieces(std::span<const Region> regions) : left_(regions) {
    for (const Region& region : regions) bytes_ += region.size;
  }

  std::size_t bytes() const noexcept { return bytes_; }

  bool next(Piece& piece) {
    const std::size_t room =
        std::clamp(bytes_ / kPieces / kWord * kWord, kLeastPiece, kBufferBytes);
    piece.in.clear();
    piece.out.clear();
    const std::lock_guard lock(mutex_);
    for (std::size_t at = 0; !left_.empty();) {
      const Region& region = left_.front();
      at += (region.source_offset + taken_ - at) % kWord;
      if (at >= room) break;
      const std::size_t size = std::min(region.size - taken_, room - at);
      piece.in.push_back({region.source_offset + taken_, at, size});
      piece.out.push_back({at, region.target_offset + taken_, size});
      at += size;
      taken_ += size;
      if (taken_ < region.size) continue;
      left_ = left_.subspan(1);
      taken_ = 0;
    }
    return !piece.in.empty();
  }

 private:
  std::size_t bytes_ = 0;
  std::mutex mutex_;
  std::span<const Region> left_;
  std::size_t taken_ = 0;
};

void copy_regions(std::byte* target, const std::byte* source, const std::vector<Region>& regions) {
  for (const Region& region : regions) {
    std::memcpy(target + region.target_offset, source + region.source_offset, region.size);
  }
}

template <class Call>
void enqueue(Buffer& buffer, Timeline& stream, Call call) {
  try {
    call();
  } catch (...) {
    buffer.busy = stream.now();  // Some regions may be on their way.
    buffer.busy.try_mark();
    throw;
  }
  buffer.busy = stream.now();
  buffer.busy.mark();
}

}  // namespace

// Each thread has two buffers, and fills or empties one while the link serves the other.
void Staging::upload(const std::byte* host, std::span<const Region> regions) const {
  Pieces pieces(regions);
  in_parallel(pieces.bytes(), [&] {
    std::array<Loan, 2> loans;
    Piece piece;
    for (std::size_t turn = 0; pieces.next(piece); turn ^= 1) {
      Buffer& buffer = loans[turn].get(*device.pinning());
      copy_regions(buffer.box.data(), host, piece.in);
      enqueue(buffer, stream, [&] {
        device.backend().sync_in(memory, host_state().backend(), buffer.memory, piece.out,
                                 stream.backend());
      });
    }
  });
}

void Staging::download(std::byte* host, std::span<const Region> regions) const {
  Pieces pieces(regions);
  in_parallel(pieces.bytes(), [&] {
    std::array<Loan, 2> loans;
    std::array<Piece, 2> flying;
    for (std::size_t turn = 0;; turn ^= 1) {
      if (pieces.next(flying[turn])) {
        Buffer& buffer = loans[turn].get(*device.pinning());
        enqueue(buffer, stream, [&] {
          device.backend().sync_out(memory, host_state().backend(), buffer.memory, flying[turn].in,
                                    stream.backend());
        });
      }
      const Piece& landed = flying[turn ^ 1];
      if (!landed.out.empty())
        copy_regions(host, loans[turn ^ 1].get(*device.pinning()).box.data(), landed.out);
      if (flying[turn].out.empty()) return;
    }
  });
}

}  // namespace ferry::detail
