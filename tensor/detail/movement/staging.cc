#include "ferry/tensor/detail/movement/staging.h"

#include <array>

#include "ferry/backends/native/cpu.h"
#include "ferry/framework/detail/parallel.h"
#include "ferry/tensor/detail/movement/buffers.h"
#include "ferry/tensor/detail/movement/transfer.h"
#include "ferry/tensor/detail/movement/uncached_copy.h"

namespace ferry::detail {
namespace {

void empty_buffer(const std::byte* buffer, std::byte* host, const Regions& regions) {
  regions.for_each([&](const PitchedRegion& box) { native::copy_pitched(buffer, host, box); });
}

void fill_buffer(const std::byte* host, std::byte* buffer, const Regions& regions) {
  for (const Region& run : regions.runs())
    copy_uncached(host + run.source_offset, buffer + run.target_offset, run.size);
  for (const PitchedRegion& box : regions.boxes()) native::copy_pitched(host, buffer, box);
}

/// Runs `enqueue`, and makes the buffer busy until the work that it gave `stream` has ended.
template <class Enqueue>
Stamp occupy(Buffer& buffer, Timeline& stream, Enqueue enqueue) {
  const auto note = [&] {
    Stamp stamp = stream.now();
    buffer.busy.add(stamp);
    return stamp;
  };
  try {
    enqueue();
  } catch (...) {
    note().try_mark();  // Some regions may be on their way.
    throw;
  }
  Stamp stamp = note();
  stamp.mark();
  return stamp;
}

/// Has a worker run `copy` between the buffer and the host's memory, after its copy of the previous
/// load.
void relay(Buffer& buffer, const Dependencies& after, Stamp& worker, std::function<void()> copy) {
  // Two transfers share a worker only if the second would fail with the first anyway.
  const std::shared_ptr<StreamState> chosen =
      host_state().transfer_streams().choose(Lane::kFollow, after.data, after.order);
  Timeline& stream = *chosen->timeline;
  wait_for(after, stream);
  stream.wait(worker, Need::kData);
  occupy(buffer, stream, [&] {
    stream.enqueue(std::move(copy));
    worker = stream.now();
  });
}

}  // namespace

// Each thread has two buffers, and fills or empties one while the device copies the other.
void Staging::upload(const std::byte* host) const {
  Loads loads(regions);
  in_parallel(loads.effort(), [&] {
    std::array<Loan, 2> loans;
    Load load;
    for (std::size_t turn = 0; loads.next(load); turn ^= 1) {
      Buffer& buffer = loans[turn].get(*link.to.pinning());
      fill_buffer(host, buffer.box.data(), load.in);
      occupy(buffer, stream, [&] {
        link.enqueue(buffer.memory, device_memory, load.out, stream.backend());
        has_begun = true;
      });
    }
  });
}

void Staging::download(std::byte* host) const {
  Loads loads(regions);
  IPinning& pinning = *link.from.pinning();
  in_parallel(loads.effort(), [&] {
    std::array<Loan, 2> loans;
    std::array<Load, 2> flying;
    for (std::size_t turn = 0;; turn ^= 1) {
      if (loads.next(flying[turn])) {
        Buffer& buffer = loans[turn].get(pinning);
        occupy(buffer, stream, [&] {
          link.enqueue(device_memory, buffer.memory, flying[turn].in, stream.backend());
        });
      }
      const Load& landed = flying[turn ^ 1];
      if (!landed.out.empty()) {
        empty_buffer(loans[turn ^ 1].get(pinning).box.data(), host, landed.out);
        has_begun = true;
      }
      if (flying[turn].out.empty()) return;
    }
  });
}

// The caller enqueues all the device's copies. If the worker enqueued them, they could be stuck
// behind the very streams that are waiting for the worker.
void Staging::relay_upload(const std::byte* host, const Dependencies& after, Stamp& worker) const {
  Loads loads(regions);
  for (Load load; loads.next(load);) {
    Loan loan;
    Buffer& buffer = loan.get(*link.to.pinning());
    relay(buffer, after, worker,
          [host, box = buffer.box, in = load.in] { fill_buffer(host, box.data(), in); });
    stream.wait(worker, Need::kData);
    occupy(buffer, stream, [&] {
      link.enqueue(buffer.memory, device_memory, load.out, stream.backend());
      has_begun = true;
    });
  }
}

void Staging::relay_download(std::byte* host, const Dependencies& after, Stamp& worker) const {
  Loads loads(regions);
  for (Load load; loads.next(load);) {
    Loan loan;
    Buffer& buffer = loan.get(*link.from.pinning());
    Dependencies landed = after;
    landed.data.add(occupy(buffer, stream, [&] {
      link.enqueue(device_memory, buffer.memory, load.in, stream.backend());
    }));
    relay(buffer, landed, worker,
          [host, box = buffer.box, out = load.out] { empty_buffer(box.data(), host, out); });
  }
}

}  // namespace ferry::detail
