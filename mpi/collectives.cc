#include "ferry/mpi/collectives.h"

#include <algorithm>

#include "ferry/mpi/detail/exchange.h"
#include "ferry/mpi/detail/reductions.h"

namespace ferry::mpi {
namespace {

using detail::Guards;
using detail::Reducer;

std::string describe(const AnyView& view) {
  return to_string(view.dtype()) + " " + to_string(view.shape());
}

void require_parts(const AnyView& all, const AnyView& part, int ranks) {
  if (all.dtype() != part.dtype()) {
    throw Error(ErrorCode::kInvalidArgument,
                "the types of " + describe(all) + " and " + describe(part) + " differ");
  }
  const auto whole = all.shape().extents(), one = part.shape().extents();
  const bool is_stacked =
      !whole.empty() && whole[0] == ranks && std::ranges::equal(whole.subspan(1), one);
  const bool is_joined = !whole.empty() && !one.empty() && whole[0] % ranks == 0 &&
                         whole[0] / ranks == one[0] &&
                         std::ranges::equal(whole.subspan(1), one.subspan(1));
  if (is_stacked || is_joined) return;
  throw Error(ErrorCode::kInvalidShape, to_string(all.shape()) + " is not " +
                                            std::to_string(ranks) + " parts of " +
                                            to_string(part.shape()));
}

void require_writable(const AnyView& view) {
  if (view.is_read_only())
    throw Error(ErrorCode::kInvalidArgument, "the result would go to a read-only tensor");
}

/// The steps that the four collectives share. MPI gets dense memory on the host, a chunk at a time,
/// so that a count fits an `int` and the next chunk's download overlaps this chunk's messages.
class Collective {
 public:
  /// `check` throws for arguments that are wrong.
  template <class Check>
  Collective(const Where& where, const Communicator& ranks, const std::string& text, Check check)
      : stream_(where.stream()), call_(detail::Session::of(ranks), stream_, "a collective") {
    try {
      check();
    } catch (const Error& error) {
      // Record the refused call. A rank that accepted its own arguments then finds that the calls
      // differ, instead of waiting for this rank.
      call_.begin(detail::Signature::of(text + ", refused because " + error.what()));
      throw Error(error.code(), "cannot do " + text + ": " + error.what());
    }
    call_.begin(detail::Signature::of(text));
  }

  /// Runs `body`, and makes the user's stream wait for what that has enqueued on the carrier.
  template <class Body>
  void run(Body body) {
    call_.guarded([&] {
      body();
      if (!call_.blocks()) stream_.wait(call_.carrier().record());
    });
  }

  /// Calls `action(begin, end)` for each chunk of `size` items, and once even if there are none.
  template <class Action>
  static void for_each_chunk(std::size_t size, std::size_t item_bytes, Action action) {
    const std::size_t chunk = std::max<std::size_t>(detail::kChunkBytes / item_bytes, 1);
    for (std::size_t begin = 0; begin == 0 || begin < size; begin += chunk)
      action(begin, std::min(begin + chunk, size));
  }

  const Stream& carrier() const noexcept { return call_.carrier(); }

  void start(const Guards& guards, std::size_t count, detail::Link::Collective collective) {
    if (count == 0) collective = nullptr;
    call_.run(guards, [collective](detail::Link& link, const detail::Step& step) {
      link.collective(step, collective);
    });
  }

  /// `view` itself if it is dense, or else a tensor to stand in for it.
  static AnyView dense_for(const AnyView& view) {
    return view.is_dense() ? view : ferry::AnyTensor(view.dtype(), view.shape(), view.name());
  }
  /// Like `dense_for`, and a stand-in also gets the values of `view`.
  AnyView packed(const AnyView& view) const {
    AnyView dense = dense_for(view);
    if (!view.is_dense()) dense.copy_from(carrier(), view);
    return dense;
  }
  /// Copies a result from its stand-in, if it has one.
  void unpack(const AnyView& to, const AnyView& from) {
    if (!to.aliases(from))
      detail::copy_where_it_fits(call_.upload_stream(), carrier(), to, from.reshaped(to.shape()));
  }
  /// Copies `result` to the stream's device if it fits there. Otherwise it stays on the host.
  void upload(const AnyView& result) const {
    try {
      if (!stream_.device().is_host()) result.prefetch(stream_);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kOutOfMemory) throw;
    }
  }

 private:
  const Stream stream_;
  detail::Call call_;
};

AnyView flat(const AnyView& dense) { return dense.reshaped({dense.size()}); }

/// `dense` as a matrix with a row for each rank.
AnyView by_rank(const AnyView& dense, int ranks) {
  return dense.reshaped({ranks, dense.size() / ranks});
}

}  // namespace

void all_reduce(const Where& where, const Communicator& ranks, const AnyView& values,
                Reduction reduction) {
  Reducer reducer{};
  Collective call(
      where, ranks,
      std::string("all_reduce for the ") + detail::name_of(reduction) + " of " + describe(values),
      [&] {
        reducer = detail::reducer_for(values.dtype(), reduction);
        require_writable(values);
      });
  call.run([&] {
    const AnyView dense = call.packed(values);
    call.for_each_chunk(dense.size(), dense.dtype().size, [&](std::size_t begin, std::size_t end) {
      const AnyView chunk = flat(dense).slice(begin, end);
      {
        Guards guards(call.carrier());
        void* const data = guards.read_write(chunk);
        const auto count = static_cast<int>(chunk.size());
        call.start(guards, count, [=](MPI_Comm all, MPI_Request* request) {
          return MPI_Iallreduce(MPI_IN_PLACE, data, count, reducer.type, reducer.operation, all,
                                request);
        });
      }
      if (values.is_dense()) call.upload(chunk);
    });
    call.unpack(values, dense);
  });
}

void broadcast(const Where& where, const Communicator& ranks, const AnyView& values, int root) {
  const bool is_root = ranks.rank() == root;
  Collective call(where, ranks,
                  "broadcast of " + describe(values) + " from rank " + std::to_string(root), [&] {
                    if (root < 0 || root >= ranks.size())
                      throw Error(ErrorCode::kInvalidArgument, "there is no such rank");
                    if (!is_root) require_writable(values);
                  });
  call.run([&] {
    const AnyView dense = is_root ? call.packed(values) : Collective::dense_for(values);
    call.for_each_chunk(dense.size(), dense.dtype().size, [&](std::size_t begin, std::size_t end) {
      const AnyView chunk = flat(dense).slice(begin, end);
      {
        Guards guards(call.carrier());
        void* const data = is_root ? guards.read(chunk) : guards.write_only(chunk);
        const auto count = static_cast<int>(chunk.size_bytes());
        call.start(guards, count, [=](MPI_Comm all, MPI_Request* request) {
          return MPI_Ibcast(data, count, MPI_BYTE, root, all, request);
        });
      }
      if (values.is_dense()) call.upload(chunk);
    });
    if (!is_root) call.unpack(values, dense);
  });
}

void all_gather(const Where& where, const Communicator& ranks, const AnyView& part,
                const AnyView& all) {
  Collective call(where, ranks, "all_gather of " + describe(part), [&] {
    require_parts(all, part, ranks.size());
    require_writable(all);
  });
  call.run([&] {
    const AnyView in = flat(call.packed(part)), out = Collective::dense_for(all);
    // MPI's input and output must not overlap, as they do when a rank's part is its own row.
    const AnyView source =
        in.overlaps(out) ? ferry::AnyTensor(in.dtype(), in.shape(), in.name()) : in;
    if (!source.aliases(in)) source.copy_from(call.carrier(), in);
    const std::size_t column = in.dtype().size * ranks.size();
    call.for_each_chunk(in.size(), column, [&](std::size_t begin, std::size_t end) {
      const AnyView columns = by_rank(out, ranks.size()).block({{0, ranks.size()}, {begin, end}});
      const AnyView buffer = Collective::dense_for(columns);
      {
        Guards guards(call.carrier());
        const void* const from = guards.read(source.slice(begin, end));
        void* const to = guards.write_only(buffer);
        const auto count = static_cast<int>((end - begin) * in.dtype().size);
        call.start(guards, count, [=](MPI_Comm everyone, MPI_Request* request) {
          return MPI_Iallgather(from, count, MPI_BYTE, to, count, MPI_BYTE, everyone, request);
        });
      }
      if (!columns.is_dense()) columns.copy_from(call.carrier(), buffer);
      if (all.is_dense()) call.upload(columns);
    });
    call.unpack(all, out);
  });
}

void reduce_scatter(const Where& where, const Communicator& ranks, const AnyView& all,
                    const AnyView& part, Reduction reduction) {
  Reducer reducer{};
  Collective call(
      where, ranks,
      std::string("reduce_scatter for the ") + detail::name_of(reduction) + " of " + describe(part),
      [&] {
        require_parts(all, part, ranks.size());
        reducer = detail::reducer_for(part.dtype(), reduction);
        require_writable(part);
      });
  call.run([&] {
    const AnyView in = by_rank(call.packed(all), ranks.size());
    const AnyView out = part.overlaps(in)
                            ? ferry::AnyTensor(part.dtype(), part.shape(), part.name())
                            : Collective::dense_for(part);
    const std::size_t column = in.dtype().size * ranks.size();
    call.for_each_chunk(out.size(), column, [&](std::size_t begin, std::size_t end) {
      const AnyView buffer = call.packed(in.block({{0, ranks.size()}, {begin, end}}));
      const AnyView chunk = flat(out).slice(begin, end);
      {
        Guards guards(call.carrier());
        const void* const from = guards.read(buffer);
        void* const to = guards.write_only(chunk);
        const auto count = static_cast<int>(chunk.size());
        call.start(guards, count, [=](MPI_Comm everyone, MPI_Request* request) {
          return MPI_Ireduce_scatter_block(from, to, count, reducer.type, reducer.operation,
                                           everyone, request);
        });
      }
      if (out.aliases(part)) call.upload(chunk);
    });
    call.unpack(part, out);
  });
}

}  // namespace ferry::mpi
