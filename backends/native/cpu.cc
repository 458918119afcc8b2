#include "ferry/backends/native/cpu.h"

#include <sched.h>
#include <unistd.h>

#include <cstring>
#include <fstream>

#include "ferry/backends/native/host.h"
#include "ferry/backends/native/pages.h"
#include "ferry/framework/detail/device_state.h"
#include "ferry/framework/error.h"
#include "ferry/framework/host_stream.h"
#include "ferry/framework/plugin.h"
#include "ferry/framework/registry.h"

namespace ferry {
namespace native {
namespace {

std::string model_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const std::size_t value = line.find(": ");
    if (line.starts_with("model name") && value != std::string::npos) return line.substr(value + 2);
  }
  return "CPU";
}

Hardware describe() {
  cpu_set_t allowed;
  const int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                        ? CPU_COUNT(&allowed)
                        : static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
  const auto memory = static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  return {"native", 0, model_name(), HardwareType::kCpu, cores, memory};
}

struct Abilities : IAddressing, IImporting, IPitchedCopies, IReserving, detail::IHost {
  boost::any import_memory(void* address, std::size_t bytes) override {
    return FlatBox(static_cast<std::byte*>(address), bytes);
  }
  void* address(const boost::any& memory) override {
    return boost::any_cast<const FlatBox&>(memory).data();
  }

  // The system commits a page when it is first touched.
  boost::any reserve_memory(std::size_t bytes) override { return FlatBox(bytes); }
  void commit(const boost::any& /*memory*/) override {}
  void decommit(const boost::any& memory) noexcept override {
    if (detail::Pages* const pages = detail::Pages::of(*boost::any_cast<FlatBox>(&memory)))
      pages->decommit();
  }

  SyncResult pitched_in(const boost::any& target, IDevice& other, const boost::any& source,
                        std::span<const PitchedRegion> boxes, IStream& stream) override {
    return pitched_out(source, other, target, boxes, stream);
  }
  SyncResult pitched_out(const boost::any& source, IDevice& other, const boost::any& target,
                         std::span<const PitchedRegion> boxes, IStream& stream) override {
    if (!is_host(other)) return SyncResult::kNoRoute;
    const auto& from = boost::any_cast<const FlatBox&>(source);
    const auto& to = boost::any_cast<const FlatBox&>(target);
    check_pitched(boxes, from.size(), to.size());
    if (boxes.empty()) return SyncResult::kEnqueued;
    find_extension<IHostFunctions>(stream)->enqueue(
        [from = from.data(), to = to.data(), pieces = std::vector(boxes.begin(), boxes.end())] {
          for (const PitchedRegion& piece : pieces) copy_pitched(from, to, piece);
        });
    return SyncResult::kEnqueued;
  }
};

}  // namespace

Hardware Cpu::hardware() const { return describe(); }

boost::any Cpu::alloc_memory(std::size_t bytes) { return FlatBox(bytes); }

std::unique_ptr<IStream> Cpu::create_stream() { return std::make_unique<HostStream>(); }

SyncResult Cpu::sync_in(const boost::any& target, IDevice& other, const boost::any& source,
                        std::span<const Region> regions, IStream& stream) {
  return sync_out(source, other, target, regions, stream);
}

SyncResult Cpu::sync_out(const boost::any& source, IDevice& other, const boost::any& target,
                         std::span<const Region> regions, IStream& stream) {
  if (!is_host(other)) return SyncResult::kNoRoute;
  const auto& from = boost::any_cast<const FlatBox&>(source);
  const auto& to = boost::any_cast<const FlatBox&>(target);
  check_regions(regions, from.size(), to.size());
  if (regions.empty()) return SyncResult::kEnqueued;
  find_extension<IHostFunctions>(stream)->enqueue(
      [from = from.data(), to = to.data(), pieces = std::vector(regions.begin(), regions.end())] {
        for (const Region& piece : pieces) {
          std::memmove(to + piece.target_offset, from + piece.source_offset, piece.size);
        }
      });
  return SyncResult::kEnqueued;
}

void* Cpu::extension(const boost::typeindex::type_index& type) {
  Abilities& abilities = detail::the<Abilities>();
  return offer<IAddressing, IImporting, IPitchedCopies, IReserving, detail::IHost>(&abilities,
                                                                                   type);
}

class Framework : public IFramework {
 public:
  std::string name() const override { return "native"; }
  std::vector<Hardware> hardware() override { return {describe()}; }
  std::shared_ptr<IDevice> open(int id) override {
    if (id != 0) throw Error(ErrorCode::kNoDevice, "the only native device is native:0");
    return std::shared_ptr<Cpu>(new Cpu);
  }
};

FERRY_REGISTER_BACKEND(Framework)

}  // namespace native

Device host() {
  return detail::once([] { return open("native"); });
}

}  // namespace ferry
