#include <array>
#include <mutex>
#include <thread>

#include "benchmarks/data.h"
#include "benchmarks/rows.h"

namespace compare {
namespace {

constexpr int kAccesses = 20000;
constexpr char kMutex[] = "a mutex lock and unlock";

double time_mutex() {
  static std::mutex mutex;
  return time_each(kAccesses, [] {
    const std::lock_guard lock(mutex);
    keep(&mutex);
  });
}

template <class Handle>
void open_to_read(const Handle& handle, const ferry::Stream& stream) {
  const auto access = handle.read(stream);
  keep(access.offset());
}

template <class Handle>
void open_to_update(const Handle& handle, const ferry::Stream& stream) {
  const auto access = handle.read_write(stream);
  keep(access.offset());
}

void repeated_rows(Table& table, const ferry::Stream& stream) {
  const auto x = random_tensor({1024});
  table.measure(
      {"acquire/read", kMutex, Target::at_most(5)},
      [&] { return time_each(kAccesses, [&] { open_to_read(x, stream); }); }, time_mutex);
  table.measure(
      {"acquire/read_write", kMutex, Target::at_most(5)},
      [&] { return time_each(kAccesses, [&] { open_to_update(x, stream); }); }, time_mutex);
}

/// Each access differs from the last in both slice and mode, and each slice is used in both modes.
template <class Slice>
double time_alternating(const ferry::Stream& stream, Slice slice) {
  const auto six_accesses = [&] {
    open_to_read(slice(0), stream);
    open_to_update(slice(1), stream);
    open_to_read(slice(2), stream);
    open_to_update(slice(0), stream);
    open_to_read(slice(1), stream);
    open_to_update(slice(2), stream);
  };
  return time_each(kAccesses / 6, six_accesses) / 6;
}

void alternating_rows(Table& table, const ferry::Stream& stream) {
  const auto x = random_tensor({3, 1024});
  const auto make = [&](int i) { return x.slice(i, i + 1); };
  const std::array slices{make(0), make(1), make(2)};
  const auto look_up = [&](int i) -> const auto& { return slices[i]; };
  table.measure(
      {"acquire/alternating", kMutex, Target::at_most(5)},
      [&] { return time_alternating(stream, look_up); }, time_mutex);
  table.measure(
      {"acquire/alternating_slicing", kMutex, Target::none()},
      [&] { return time_alternating(stream, make); }, time_mutex);
}

void block_row(Table& table, const ferry::Stream& stream) {
  if (!table.wants("acquire/block")) return;
  // Two blocks take turns, so that no access repeats the last.
  const auto sampler = [&](std::int64_t rows) {
    const auto x = random_tensor({8192, 256});
    return [&, left = x.block({{0, rows}, {0, 64}}), right = x.block({{0, rows}, {128, 192}})] {
      const auto two_accesses = [&] {
        open_to_read(left, stream);
        open_to_read(right, stream);
      };
      return time_each(kAccesses / 4, two_accesses) / 2;
    };
  };
  table.measure({"acquire/block", "a block of 8 rows, not 8,192", Target::at_most(1.5)},
                sampler(8192), sampler(8));
}

}  // namespace

void acquire_rows(Table& table, const ferry::Device& device) {
  std::thread([] {}).join();  // The C library skips a mutex's atomics until there is a thread.
  const ferry::Stream stream = device.new_stream();
  repeated_rows(table, stream);
  alternating_rows(table, stream);
  block_row(table, stream);
}

}  // namespace compare
