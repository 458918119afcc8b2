#include "ferry/backends/sim/sim.h"

#include <atomic>
#include <charconv>
#include <cstdlib>
#include <cstring>

#include "ferry/backends/native/cpu.h"
#include "ferry/backends/sim/heap.h"
#include "ferry/backends/sim/sim_stream.h"
#include "ferry/framework/plugin.h"

namespace ferry::sim {
namespace {

constexpr int kNamedDevices = 64;
constexpr int kListedDevices = 2;

Hardware describe(int id, const Options& options) {
  return {"sim", id, "Simulated device", HardwareType::kSimulated, 1, options.memory_bytes};
}

void poison_target(std::byte* target, const PitchedRegion& box) {
  for (std::size_t plane = 0; plane < box.planes.count; ++plane) {
    std::byte* const first = target + box.target_offset + plane * box.planes.target_pitch;
    for (std::size_t row = 0; row < box.rows.count; ++row)
      fill_with_poison(first + row * box.rows.target_pitch, box.width);
  }
}

/// Copies only to and from the host and within itself, so that a copy between two simulated devices
/// tests the core's route through the host.
class SimDevice final : public IDevice,
                        public IAddressing,
                        public IPoisoning,
                        public IPinning,
                        public IImporting,
                        public IReserving,
                        public IPitchedCopies {
 public:
  SimDevice(int id, const Options& options)
      : id_(id), options_(options), heap_(std::make_shared<Heap>(options.memory_bytes)) {}

  Hardware hardware() const override { return describe(id_, options_); }

  boost::any alloc_memory(std::size_t bytes) override {
    faults_.enter(Call::kAllocate);
    return heap_->allocate(bytes);
  }

  boost::any reserve_memory(std::size_t bytes) override { return heap_->reserve(bytes); }
  void commit(const boost::any& memory) override {
    faults_.enter(Call::kAllocate);
    heap_->commit(boost::any_cast<const Memory&>(memory));
  }
  void decommit(const boost::any& memory) noexcept override {
    heap_->decommit(*boost::any_cast<Memory>(&memory));
  }

  std::unique_ptr<IStream> create_stream() override {
    faults_.enter(Call::kCreateStream);
    const std::uint64_t seed = options_.seed * 1000003 + streams_++;
    return std::make_unique<SimStream>(faults_, seed, options_.max_delay);
  }

  SyncResult sync_in(const boost::any& target, IDevice& other, const boost::any& source,
                     std::span<const Region> regions, IStream& stream) override {
    return sync_out(source, other, target, regions, stream);
  }

  SyncResult sync_out(const boost::any& source, IDevice& other, const boost::any& target,
                      std::span<const Region> regions, IStream& stream) override {
    if (&other != this && !native::is_host(other)) return SyncResult::kNoRoute;
    // Bare pointers, as a DMA engine has: a copy does not keep its memory alive.
    const std::span<std::byte> from = bytes_of(source);
    const std::span<std::byte> to = bytes_of(target);
    check_regions(regions, from.size(), to.size());
    if (regions.empty()) return SyncResult::kEnqueued;
    const std::vector pieces(regions.begin(), regions.end());
    auto& queue = static_cast<SimStream&>(stream);
    queue.enter(Call::kCopy, [=] {
      for (const Region& piece : pieces)
        fill_with_poison(to.data() + piece.target_offset, piece.size);
    });
    queue.enqueue_late([=] {
      for (const Region& piece : pieces) {
        std::memmove(to.data() + piece.target_offset, from.data() + piece.source_offset,
                     piece.size);
      }
    });
    return SyncResult::kEnqueued;
  }

  SyncResult pitched_in(const boost::any& target, IDevice& other, const boost::any& source,
                        std::span<const PitchedRegion> boxes, IStream& stream) override {
    return pitched_out(source, other, target, boxes, stream);
  }

  SyncResult pitched_out(const boost::any& source, IDevice& other, const boost::any& target,
                         std::span<const PitchedRegion> boxes, IStream& stream) override {
    if (&other != this && !native::is_host(other)) return SyncResult::kNoRoute;
    const std::span<std::byte> from = bytes_of(source);
    const std::span<std::byte> to = bytes_of(target);
    check_pitched(boxes, from.size(), to.size());
    if (boxes.empty()) return SyncResult::kEnqueued;
    const std::vector pieces(boxes.begin(), boxes.end());
    auto& queue = static_cast<SimStream&>(stream);
    queue.enter(Call::kCopy, [=] {
      for (const PitchedRegion& piece : pieces) poison_target(to.data(), piece);
    });
    queue.enqueue_late([=] {
      for (const PitchedRegion& piece : pieces) native::copy_pitched(from.data(), to.data(), piece);
    });
    return SyncResult::kEnqueued;
  }

  void* address(const boost::any& memory) override { return bytes_of(memory).data(); }

  void poison(const boost::any& memory, IStream* stream) override {
    const auto fill = [bytes = bytes_of(memory)] { fill_with_poison(bytes.data(), bytes.size()); };
    if (stream) {
      static_cast<SimStream*>(stream)->HostStream::enqueue(fill);
    } else {
      fill();
    }
  }

  boost::any import_memory(void* address, std::size_t bytes) override {
    return Heap::refer_to(address, bytes);
  }

  const void* pin_domain() const override { return &kNamedDevices; }
  std::shared_ptr<void> pin(const std::shared_ptr<void>& pages, std::size_t /*bytes*/) override {
    return pages;
  }

  void* extension(const boost::typeindex::type_index& type) override {
    if (!options_.pins && type == boost::typeindex::type_id<IPinning>()) return nullptr;
    if (!options_.pitched && type == boost::typeindex::type_id<IPitchedCopies>()) return nullptr;
    return offer<IAddressing, IImporting, IPoisoning, IPinning, IPitchedCopies, IReserving>(this,
                                                                                            type);
  }

  Faults& faults() { return faults_; }

 private:
  static std::span<std::byte> bytes_of(const boost::any& memory) {
    if (const auto* box = boost::any_cast<native::FlatBox>(&memory))
      return {box->data(), box->size()};
    const auto& own = boost::any_cast<const Memory&>(memory);
    return {own.data(), own.size()};
  }

  const int id_;
  const Options options_;
  const std::shared_ptr<Heap> heap_;
  Faults faults_;
  std::atomic<std::uint64_t> streams_{0};
};

Options named_options() {
  Options options;
  const char* seed = std::getenv("FERRY_SIM_SEED");
  if (!seed || !*seed) return options;
  const char* last = seed + std::strlen(seed);
  const auto [end, error] = std::from_chars(seed, last, options.seed);
  if (error != std::errc() || end != last) {
    throw Error(ErrorCode::kInvalidArgument,
                std::string("FERRY_SIM_SEED is '") + seed + "', not a whole number");
  }
  return options;
}

class Framework : public IFramework {
 public:
  std::string name() const override { return "sim"; }

  std::vector<Hardware> hardware() override {
    std::vector<Hardware> listed;
    listed.reserve(kListedDevices);
    for (int id = 0; id < kListedDevices; ++id) listed.push_back(describe(id, {}));
    return listed;
  }

  std::shared_ptr<IDevice> open(int id) override {
    if (id >= kNamedDevices) {
      throw Error(ErrorCode::kNoDevice, "the last is sim:" + std::to_string(kNamedDevices - 1));
    }
    return std::make_shared<SimDevice>(id, named_options());
  }
};

FERRY_REGISTER_BACKEND(Framework)

Faults& faults_of(const Device& device) {
  auto* sim = dynamic_cast<SimDevice*>(&backend_of(device));
  if (!sim) throw Error(ErrorCode::kInvalidArgument, device.name() + " is not a simulated device");
  return sim->faults();
}

}  // namespace

Device new_device(const Options& options) {
  static std::atomic<int> next_id{kNamedDevices};
  return make_device(std::make_shared<SimDevice>(next_id++, options));
}

void fail_nth(const Device& device, std::uint64_t n, Call call, Failure failure) {
  faults_of(device).arm(n, call, failure);
}

std::uint64_t calls(const Device& device, Call call) { return faults_of(device).count(call); }

}  // namespace ferry::sim
