#include <cstring>
#include <random>

#include "benchmarks/data.h"
#include "benchmarks/link.h"
#include "benchmarks/rows.h"

namespace compare {
namespace {

using Tensor = ferry::SharedTensor<std::byte>;
constexpr std::size_t kLarge = std::size_t{256} << 20;

Tensor filled(std::size_t bytes) {
  Tensor tensor({bytes});
  const auto out = tensor.write_only(ferry::host());
  std::memset(out.data(), 1, bytes);
  return tensor;
}

void large_rows(Table& table, Link& link) {
  const Address memory = link.bare.memory(kLarge);
  void* const pinned = link.bare.pinned(kLarge);
  const std::vector<std::byte> pageable(kLarge, std::byte{1});
  const Tensor x = filled(kLarge);
  const auto pinned_up = [&] { return link.bare_up(memory, pinned, kLarge); };
  table.measure(
      {"transfer/repeated_up", "pinned copy, 256 MiB", Target::at_least(0.95), 9},
      [&] { return link.up(x); }, pinned_up);
  table.measure(
      {"transfer/repeated_down", "pinned copy, 256 MiB", Target::at_least(0.95), 9},
      [&] { return link.down(x); }, [&] { return link.bare_down(memory, pinned, kLarge); });

  // The host's pool is emptied, so that each tensor has memory that never travelled.
  table.measure(
      {"transfer/first_up", "pageable copy, 256 MiB", Target::at_least(4), 5},
      [&] {
        ferry::host().release_cached_memory();
        return link.up(filled(kLarge));
      },
      [&] { return link.bare_up(memory, pageable.data(), kLarge); });
  table.measure(
      {"transfer/first_down", "pageable copy into new memory, as PyTorch's .cpu()",
       Target::at_least(4), 5},
      [&] {
        ferry::host().release_cached_memory();
        return link.down(Tensor({kLarge}));
      },
      [&] {
        return link.bare_down(memory, std::make_unique_for_overwrite<char[]>(kLarge).get(), kLarge);
      });
}

void borrowed_row(Table& table, Link& link) {
  const Address memory = link.bare.memory(kLarge);
  const float* const pinned = link.bare.pinned_floats(kLarge / sizeof(float));
  std::vector<float> values(kLarge / sizeof(float));
  fill_randomly(values);
  const auto x = ferry::borrow(std::span(values), ferry::Pinning::kAllowed);
  table.measure(
      {"transfer/borrowed", "pinned copy, 256 MiB", Target::at_least(0.95), 9},
      [&] { return link.up(x); }, [&] { return link.bare_up(memory, pinned, kLarge); });
}

void fragment_rows(Table& table, Link& link) {
  constexpr std::int64_t kPiece = 4096;
  constexpr std::int64_t kStride = 100;
  constexpr std::int64_t kPieces = std::int64_t{kLarge} / kPiece / kStride;
  const Address memory = link.bare.memory(kPieces * kPiece);
  float* const pinned = link.bare.pinned_floats(kPieces * kPiece / sizeof(float));
  std::vector<std::byte> plain(kLarge, std::byte{1});
  const Tensor x = filled(kLarge);
  std::minstd_rand random;
  // One piece in each hundred, never next to another.
  const auto time_pieces = [&](auto write) {
    std::int64_t i = 0;
    return kPieces *
           time_each(kPieces, [&] { write((i++ * kStride + random() % (kStride - 1)) * kPiece); });
  };
  const auto mark = [&] {
    return time_pieces([&](std::int64_t at) {
      const auto out = x.slice(at, at + kPiece).write_only(ferry::host());
      std::memset(out.data(), 2, kPiece);
    });
  };
  const auto upload = [&] {
    return time_each(1, [&] {
      x.read(link.stream).release();
      link.stream.synchronize();
    });
  };
  upload();
  table.measure(
      {"transfer/fragments", "one pinned copy of as many bytes", Target::at_most(2), 41},
      [&] {
        mark();
        return upload();
      },
      [&] { return link.bare_up(memory, pinned, kPieces * kPiece); });
  // The link reads bytes more slowly while they are still in the processor's cache.
  table.measure(
      {"transfer/fragments_just_written", "the same copy, of bytes that were just written too",
       Target::none(), 41},
      [&] {
        mark();
        return upload();
      },
      [&] {
        std::memset(pinned, 2, kPieces * kPiece);
        return link.bare_up(memory, pinned, kPieces * kPiece);
      });
  table.measure(
      {"transfer/fragments_marking", "writing the 655 pieces with no access", Target::none(), 41},
      [&] {
        upload();
        return mark();
      },
      [&] {
        return time_pieces([&](std::int64_t at) {
          std::memset(&plain[at], 2, kPiece);
          keep(&plain[at]);
        });
      });
}

void size_rows(Table& table, Link& link) {
  constexpr std::size_t kLargest = std::size_t{1} << 30;
  const Address memory = link.bare.memory(kLargest);
  std::vector<std::byte> pageable(kLargest, std::byte{1});
  for (std::size_t size = 4; size <= kLargest; size *= 4) {
    ferry::host().release_cached_memory();
    const Tensor x = filled(size);
    const int samples = size <= 1 << 20 ? 201 : size <= 1 << 24 ? 15 : 3;
    const std::string suffix = "/" + std::to_string(size);
    table.measure(
        {"size/up" + suffix, "pageable copy", Target::at_most(1.2), samples},
        [&] { return link.up(x); }, [&] { return link.bare_up(memory, pageable.data(), size); });
    table.measure(
        {"size/down" + suffix, "pageable copy", Target::at_most(1.2), samples},
        [&] { return link.down(x); },
        [&] { return link.bare_down(memory, pageable.data(), size); });
  }
}

void round_trip_row(Table& table, Link& link) {
  constexpr std::size_t kBytes = 4096;
  BareCuda& bare = link.bare;
  const ferry::Kernel add = link.stream.device().compile(kAddSource).kernel("add");
  CUfunc_st* const bare_add = bare.kernel(kAddSource, "add");
  const auto x = ones(kBytes / 4);
  const auto y = ones(kBytes / 4);
  const Address bare_x = bare.memory(kBytes);
  const Address bare_y = bare.memory(kBytes);
  void* const in = bare.pinned(kBytes);
  void* const out = bare.pinned(kBytes);
  const auto ours = [&] {
    x.write_only(ferry::host()).release();
    ferry::launch(link.stream, add, {1, 1024}, ferry::read(x), ferry::read_write(y));
    y.read(ferry::host()).release();
  };
  const auto theirs = [&] {
    ok(bare->cuMemcpyHtoDAsync(bare_x, in, kBytes, link.bare_stream));
    bare.launch(bare_add, 1, 1024, link.bare_stream, bare_x, bare_y);
    ok(bare->cuMemcpyDtoHAsync(out, bare_y, kBytes, link.bare_stream));
    ok(bare->cuStreamSynchronize(link.bare_stream));
  };
  table.measure(
      {"transfer/round_trip", "4 KiB up, kernel, down and wait, pinned", Target::at_most(1.2)},
      [&] { return time_each(20, ours); }, [&] { return time_each(20, theirs); });
}

void pipeline_row(Table& table, Link& link) {
  constexpr std::int64_t kBatches = 32;
  constexpr std::int64_t kBytes = 8 << 20;
  constexpr unsigned kBlocks = kBytes / 4 / 256;
  const std::string source = R"(extern "C" __global__ void work(const float* in, float* out) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    float value = in[i];
    for (int step = 0; step < 1500; ++step) value = value * 0.999f + 0.5f;
    out[i] = value;
  })";
  const ferry::Kernel work = link.stream.device().compile(source).kernel("work");
  const Tensor in = filled(kBatches * kBytes);
  const Tensor out = filled(kBatches * kBytes);
  const auto batch = [](const Tensor& all, std::int64_t i) {
    return all.slice(i * kBytes, (i + 1) * kBytes);
  };
  const auto ours = [&] {
    in.write_only(ferry::host()).release();
    for (std::int64_t i = 0; i < kBatches; ++i) {
      batch(in, i).prefetch(link.stream);
      ferry::launch(link.stream, work, {kBlocks, 256}, ferry::read(batch(in, i)),
                    ferry::write_only(batch(out, i)));
      batch(out, i).prefetch(ferry::host());
    }
    out.read(ferry::host()).release();
  };

  BareCuda& bare = link.bare;
  CUfunc_st* const bare_work = bare.kernel(source, "work");
  auto* const bare_in = static_cast<char*>(bare.pinned(kBatches * kBytes));
  auto* const bare_out = static_cast<char*>(bare.pinned(kBatches * kBytes));
  struct Buffer {
    Address in, out;
    CUevent_st *uploaded, *computed, *downloaded;
  };
  std::array<Buffer, 2> buffers{};
  for (Buffer& buffer : buffers)
    buffer = {bare.memory(kBytes), bare.memory(kBytes), bare.event(), bare.event(), bare.event()};
  CUstream_st* const up = bare.stream();
  CUstream_st* const down = bare.stream();
  const auto theirs = [&] {
    for (std::int64_t i = 0; i < kBatches; ++i) {
      const Buffer& buffer = buffers[i % 2];
      ok(bare->cuStreamWaitEvent(up, buffer.computed, 0));
      ok(bare->cuMemcpyHtoDAsync(buffer.in, bare_in + i * kBytes, kBytes, up));
      ok(bare->cuEventRecord(buffer.uploaded, up));
      ok(bare->cuStreamWaitEvent(link.bare_stream, buffer.uploaded, 0));
      ok(bare->cuStreamWaitEvent(link.bare_stream, buffer.downloaded, 0));
      bare.launch(bare_work, kBlocks, 256, link.bare_stream, buffer.in, buffer.out);
      ok(bare->cuEventRecord(buffer.computed, link.bare_stream));
      ok(bare->cuStreamWaitEvent(down, buffer.computed, 0));
      ok(bare->cuMemcpyDtoHAsync(bare_out + i * kBytes, buffer.out, kBytes, down));
      ok(bare->cuEventRecord(buffer.downloaded, down));
    }
    ok(bare->cuStreamSynchronize(down));
  };
  table.measure(
      {"transfer/pipeline", "double buffering on three streams", Target::at_least(0.95), 11},
      [&] { return time_each(1, ours); }, [&] { return time_each(1, theirs); });
}

}  // namespace

void transfer_rows(Table& table, const ferry::Device& device) {
  const auto group = [&](std::initializer_list<const char*> names, void (*rows)(Table&, Link&)) {
    bool wanted = false;
    for (const char* name : names) wanted |= on_cuda(table, name, device);
    if (!wanted) return;
    Link link(device);
    rows(table, link);
  };
  group({"transfer/repeated_up", "transfer/repeated_down", "transfer/first_up",
         "transfer/first_down"},
        large_rows);
  group({"transfer/borrowed"}, borrowed_row);
  group({"transfer/fragments", "transfer/fragments_just_written", "transfer/fragments_marking"},
        fragment_rows);
  group({"transfer/round_trip"}, round_trip_row);
  group({"transfer/pipeline"}, pipeline_row);
  group({"size/up/", "size/down/"}, size_rows);
}

}  // namespace compare
