// A plug-in with its own memory, stream and event types, as the first release describes them.
#include <cstring>

#include "ferry/backends/native/cpu.h"
#include "ferry/framework/extensions.h"
#include "ferry/framework/host_stream.h"
#include "ferry/framework/plugin.h"

namespace {

using ferry::native::FlatBox;
using Regions = std::span<const ferry::Region>;

struct Memory {
  FlatBox box;
};

struct Event : ferry::IEvent {
  explicit Event(std::shared_ptr<ferry::IEvent> inner) : inner(std::move(inner)) {}
  bool query() override { return inner->query(); }
  void synchronize() override { inner->synchronize(); }

  std::shared_ptr<ferry::IEvent> inner;
};

struct Stream : ferry::IStream, ferry::IHostFunctions {
  std::shared_ptr<ferry::IEvent> record() override {
    return std::make_shared<Event>(worker.record());
  }
  bool wait(const std::shared_ptr<ferry::IEvent>& event) override {
    return dynamic_cast<Event*>(event.get()) && worker.wait(event);
  }
  void enqueue(std::function<void()> function) override { worker.enqueue(std::move(function)); }
  void* extension(const boost::typeindex::type_index& type) override {
    return ferry::offer<ferry::IHostFunctions>(this, type);
  }

  ferry::HostStream worker;
};

ferry::SyncResult copy(const FlatBox& from, const FlatBox& to, Regions regions,
                       ferry::IStream& stream) {
  ferry::check_regions(regions, from.size(), to.size());
  for (const ferry::Region region : regions) {
    static_cast<Stream&>(stream).enqueue([=] {
      std::memcpy(to.data() + region.target_offset, from.data() + region.source_offset,
                  region.size);
    });
  }
  return ferry::SyncResult::kEnqueued;
}

struct Device : ferry::IDevice, ferry::IAddressing {
  ferry::Hardware hardware() const override {
    return {"compat", 0, "Compat", ferry::HardwareType::kSimulated, 1, 0};
  }
  boost::any alloc_memory(std::size_t bytes) override { return Memory{FlatBox(bytes)}; }
  std::unique_ptr<ferry::IStream> create_stream() override { return std::make_unique<Stream>(); }
  void* address(const boost::any& memory) override {
    return boost::any_cast<Memory>(memory).box.data();
  }
  void* extension(const boost::typeindex::type_index& type) override {
    return ferry::offer<ferry::IAddressing>(this, type);
  }

  ferry::SyncResult sync_in(const boost::any& target, IDevice& other, const boost::any& source,
                            Regions regions, ferry::IStream& stream) override {
    if (!ferry::native::is_host(other)) return ferry::SyncResult::kNoRoute;
    return copy(boost::any_cast<FlatBox>(source), boost::any_cast<Memory>(target).box, regions,
                stream);
  }
  ferry::SyncResult sync_out(const boost::any& source, IDevice& other, const boost::any& target,
                             Regions regions, ferry::IStream& stream) override {
    if (!ferry::native::is_host(other)) return ferry::SyncResult::kNoRoute;
    return copy(boost::any_cast<Memory>(source).box, boost::any_cast<FlatBox>(target), regions,
                stream);
  }
};

struct Framework : ferry::IFramework {
  std::string name() const override { return "compat"; }
  std::vector<ferry::Hardware> hardware() override { return {Device().hardware()}; }
  std::shared_ptr<ferry::IDevice> open(int id) override {
    if (id != 0) throw ferry::Error(ferry::ErrorCode::kNoDevice, "there is one");
    return std::make_shared<Device>();
  }
};

}  // namespace

FERRY_PLUGIN(Framework)
