// A backend outside Ferry with the extensions that release 0.2 adds: pitched copies, reserved
// addresses and capture. It takes no arguments.
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <functional>
#include <iostream>
#include <memory>
#include <numeric>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "checks.h"
#include "ferry/backends/native/cpu.h"
#include "ferry/ferry.h"
#include "ferry/framework/extensions.h"
#include "ferry/framework/host_stream.h"
#include "ferry/framework/plugin.h"

namespace {

using ferry::ErrorCode;
using ferry::Graph;
using ferry::IDevice;
using ferry::IStream;
using ferry::SyncResult;
using ferry::native::FlatBox;
using Boxes = std::span<const ferry::PitchedRegion>;
using Regions = std::span<const ferry::Region>;
using Work = std::vector<std::function<void()>>;
using Tensor = ferry::SharedTensor<float>;
using Floats = std::vector<float>;

struct {
  std::atomic<int> pitched_in, pitched_out, reserve, commit, decommit, begin, step, end, launch;
} calls;
std::atomic<bool> declines_boxes = false;

/// Pages that fault when they are touched while they are only reserved.
struct Memory {
  Memory(std::size_t bytes, int protection) : size(bytes), mapped(std::max<std::size_t>(bytes, 1)) {
    void* const start = mmap(nullptr, mapped, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) throw ferry::Error(ErrorCode::kOutOfMemory, "no pages");
    pages.reset(static_cast<std::byte*>(start), [n = mapped](void* p) { munmap(p, n); });
  }
  std::size_t size, mapped;
  std::shared_ptr<std::byte> pages;
};

FlatBox bytes_of(const boost::any& memory) {
  const auto* own = boost::any_cast<Memory>(&memory);
  return own ? FlatBox(own->pages.get(), own->size) : boost::any_cast<FlatBox>(memory);
}

class Queue final : public ferry::HostStream, public ferry::ICapturing {
 public:
  /// Enqueues the device's own work, which unlike a host function can be captured.
  void submit(std::function<void()> work) {
    if (capturing != this) return enqueue(std::move(work));
    captured_.push_back(std::move(work));
  }
  void begin_capture() override {
    ++calls.begin;
    capturing = this;
  }
  void begin_step(std::span<const std::size_t>) override { ++calls.step; }  // They run in order.
  std::unique_ptr<ferry::IGraph> end_capture() override {
    ++calls.end;
    capturing = nullptr;
    if (captured_.empty()) return nullptr;
    return std::make_unique<Recording>(std::exchange(captured_, {}));
  }
  void* extension(const boost::typeindex::type_index& type) override {
    void* const own = ferry::offer<ferry::ICapturing>(this, type);
    return own ? own : HostStream::extension(type);
  }

 private:
  struct Recording final : ferry::IGraph {
    explicit Recording(Work all) : work(std::move(all)) {}
    void launch(IStream& stream) override {
      ++calls.launch;
      static_cast<Queue&>(stream).enqueue([all = work] {
        for (const auto& one : all) one();
      });
    }
    Work work;
  };

  static inline thread_local const Queue* capturing = nullptr;
  Work captured_;
};

ferry::Hardware describe() {
  return {.backend = "paged", .name = "Mapped pages", .type = ferry::HardwareType::kSimulated};
}

class Paged final : public IDevice,
                    public ferry::IAddressing,
                    public ferry::IPitchedCopies,
                    public ferry::IReserving {
 public:
  ferry::Hardware hardware() const override { return describe(); }
  boost::any alloc_memory(std::size_t bytes) override {
    return Memory(bytes, PROT_READ | PROT_WRITE);
  }
  std::unique_ptr<IStream> create_stream() override { return std::make_unique<Queue>(); }
  void* address(const boost::any& memory) override { return bytes_of(memory).data(); }
  void* extension(const boost::typeindex::type_index& type) override {
    return ferry::offer<IAddressing, IPitchedCopies, IReserving>(this, type);
  }

  SyncResult sync_in(const boost::any& target, IDevice& other, const boost::any& source,
                     Regions regions, IStream& stream) override {
    if (&other != this && !ferry::native::is_host(other)) return SyncResult::kNoRoute;
    if (regions.empty()) return SyncResult::kEnqueued;
    ferry::check_regions(regions, bytes_of(source).size(), bytes_of(target).size());
    std::vector<ferry::PitchedRegion> rows;
    for (const auto& [from, to, size] : regions) {
      if (size != 0) rows.push_back({from, to, size});
    }
    return copy(source, target, rows, stream);
  }
  SyncResult sync_out(const boost::any& source, IDevice& other, const boost::any& target,
                      Regions regions, IStream& stream) override {
    return sync_in(target, other, source, regions, stream);
  }
  SyncResult pitched_in(const boost::any& target, IDevice&, const boost::any& source, Boxes boxes,
                        IStream& stream) override {
    ++calls.pitched_in;
    return declines_boxes ? SyncResult::kNoRoute : copy(source, target, boxes, stream);
  }
  SyncResult pitched_out(const boost::any& source, IDevice&, const boost::any& target, Boxes boxes,
                         IStream& stream) override {
    ++calls.pitched_out;
    return declines_boxes ? SyncResult::kNoRoute : copy(source, target, boxes, stream);
  }

  boost::any reserve_memory(std::size_t bytes) override {
    ++calls.reserve;
    return Memory(bytes, PROT_NONE);
  }
  void commit(const boost::any& memory) override {
    const auto& own = boost::any_cast<const Memory&>(memory);
    if (mprotect(own.pages.get(), own.mapped, PROT_READ | PROT_WRITE) != 0) {
      throw ferry::Error(ErrorCode::kOutOfMemory, "no pages");
    }
    ++calls.commit;
  }
  void decommit(const boost::any& memory) noexcept override {
    const auto& own = boost::any_cast<const Memory&>(memory);
    madvise(own.pages.get(), own.mapped, MADV_DONTNEED);
    mprotect(own.pages.get(), own.mapped, PROT_NONE);
    ++calls.decommit;
  }

 private:
  static SyncResult copy(const boost::any& source, const boost::any& target, Boxes boxes,
                         IStream& stream) {
    const FlatBox from = bytes_of(source), to = bytes_of(target);
    ferry::check_pitched(boxes, from.size(), to.size());
    static_cast<Queue&>(stream).submit([from, to, all = std::vector(boxes.begin(), boxes.end())] {
      for (const auto& box : all) ferry::native::copy_pitched(from.data(), to.data(), box);
    });
    return SyncResult::kEnqueued;
  }
};

class Framework final : public ferry::IFramework {
 public:
  std::string name() const override { return "paged"; }
  std::vector<ferry::Hardware> hardware() override { return {describe()}; }
  std::shared_ptr<IDevice> open(int id) override {
    if (id != 0) throw ferry::Error(ErrorCode::kNoDevice, "there is only paged:0");
    return std::make_shared<Paged>();
  }
};

void move_boxes(const ferry::Device& device, bool declined) {
  declines_boxes = declined;
  const int in = calls.pitched_in, out = calls.pitched_out;
  const auto uploaded = device.stats().bytes_in;
  const Tensor a = tensor({3, 3}, {1, 2, 3, 4, 5, 6, 7, 8, 9});
  const auto tile = a.block({{0, 2}, {0, 2}});
  tile.read(device).release();
  expect(calls.pitched_in > in && device.stats().bytes_in - uploaded == 4 * sizeof(float));
  a.block({{1, 3}, {1, 3}}).copy_from(device, tile.permute({1, 0}));
  expect(values(a) == Floats{1, 2, 3, 4, 1, 4, 7, 2, 5} && calls.pitched_out > out);
  declines_boxes = false;
}

void capture_copies(const ferry::Device& device) {
  const ferry::Stream s = device.new_stream();
  const Tensor x = tensor({2, 2}, {1, 2, 3, 4}), turned({2, 2});
  const Graph transpose = Graph::capture(s, [&] {
    turned.copy_from(s, x.permute({1, 0}));
    x.copy_from(s, turned);
  });
  const int launches = calls.launch;
  for (int i = 0; i < 5; ++i) transpose.launch(s);
  expect(values(x) == Floats{1, 3, 2, 4} && calls.launch > launches && calls.step > 0);
}

void evict_a_captured_address(const ferry::Device& device) {
  constexpr int kSize = 1 << 14;
  device.set_memory_budget(kSize * sizeof(float));
  const ferry::Stream s = device.new_stream();
  const Tensor x = tensor({kSize}, Floats(kSize, 1)), other = tensor({kSize}, Floats(kSize, 0));
  const Graph twice = Graph::capture(s, [&] {
    const auto guard = x.read_write(s);
    static_cast<Queue&>(ferry::backend_of(s)).submit([data = guard.data()] {
      for (int i = 0; i < kSize; ++i) data[i] *= 2;
    });
  });
  expect(calls.reserve > 0 && values(x) == Floats(kSize, 1));
  for (int i = 0; i < 3; ++i) {
    twice.launch(i == 0 ? s : device.new_stream());
    other.read(s).release();  // Evicts x.
    device.synchronize();
    device.release_cached_memory();
    expect(calls.commit > i && calls.decommit == calls.commit);
  }
  expect(values(x) == Floats(kSize, 8) && device.stats().peak_bytes <= device.memory_budget());
}

}  // namespace

FERRY_REGISTER_BACKEND(Framework)

int main() {
  const ferry::Device device = ferry::open("paged");
  move_boxes(device, false);
  move_boxes(device, true);
  capture_copies(device);
  evict_a_captured_address(device);
  expect(calls.begin > 0 && calls.begin == calls.end);
  std::cout << failures << " failures\n";
  return failures == 0 ? 0 : 1;
}
