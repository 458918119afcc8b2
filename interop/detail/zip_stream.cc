#include "ferry/interop/detail/zip_stream.h"

#include <algorithm>

namespace ferry::detail {
namespace {

ZipStream& stream_at(void* address) { return *static_cast<ZipStream*>(address); }

}  // namespace

template <class Action>
bool ZipStream::attempt(Action action) noexcept {
  try {
    if (!error_) action();
  } catch (...) {
    error_ = std::current_exception();
  }
  return !error_;
}

zlib_filefunc64_def ZipStream::functions() {
  zlib_filefunc64_def table{};
  table.opaque = this;
  table.zopen64_file = [](void* self, const void*, int) { return self; };
  table.zclose_file = [](void*, void*) { return 0; };
  table.zerror_file = [](void* self, void*) { return stream_at(self).error_ ? 1 : 0; };
  table.ztell64_file = [](void* self, void*) -> ZPOS64_T { return stream_at(self).position_; };
  table.zseek64_file = [](void* self, void*, ZPOS64_T offset, int origin) -> long {
    ZipStream& stream = stream_at(self);
    stream.position_ = offset + (origin == ZLIB_FILEFUNC_SEEK_CUR   ? stream.position_
                                 : origin == ZLIB_FILEFUNC_SEEK_END ? stream.size_
                                                                    : 0);
    return 0;
  };
  table.zread_file = [](void* self, void*, void* bytes, uLong wanted) -> uLong {
    ZipStream& stream = stream_at(self);
    if (stream.position_ >= stream.size_) return 0;
    const std::size_t count = std::min<std::uint64_t>(wanted, stream.size_ - stream.position_);
    const std::span target(static_cast<std::byte*>(bytes), count);
    if (!stream.attempt([&] { stream.read(stream.position_, target); })) return 0;
    stream.position_ += count;
    return count;
  };
  // Tell minizip that every write succeeded, so that it need not unwind half a write. `check`
  // reports the failure afterwards.
  table.zwrite_file = [](void* self, void*, const void* bytes, uLong count) {
    ZipStream& stream = stream_at(self);
    const std::span source(static_cast<const std::byte*>(bytes), count);
    stream.attempt([&] { stream.write(stream.position_, source); });
    stream.position_ += count;
    stream.size_ = std::max(stream.size_, stream.position_);
    return count;
  };
  return table;
}

void ZipStream::check() const {
  if (error_) std::rethrow_exception(error_);
}

}  // namespace ferry::detail
