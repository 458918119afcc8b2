#include "tests/support/fake_backend.h"

#include <cstring>
#include <future>

#include "ferry/backends/native/cpu.h"
#include "ferry/framework/error.h"
#include "ferry/framework/host_stream.h"

namespace ferry::testing {
namespace {

struct FakeMemory {
  native::FlatBox box;
};

struct FakeEvent : IEvent {
  explicit FakeEvent(std::shared_ptr<IEvent> inner) : inner(std::move(inner)) {}
  bool query() override { return inner->query(); }
  void synchronize() override { inner->synchronize(); }

  std::shared_ptr<IEvent> inner;
};

struct FakeStream : IStream, IGates {
  explicit FakeStream(FakeOptions::Streams kind) : kind(kind) {}

  std::shared_ptr<IEvent> record() override { return std::make_shared<FakeEvent>(queue.record()); }
  bool wait(const std::shared_ptr<IEvent>& event) override {
    return dynamic_cast<FakeEvent*>(event.get()) && queue.wait(event);
  }
  std::shared_ptr<void> close_gate() override {
    auto gate = std::make_shared<std::promise<void>>();
    queue.enqueue([opened = gate->get_future().share()] { opened.wait(); });
    return gate;  // Destroying a promise wakes its future.
  }
  void* extension(const boost::typeindex::type_index& type) override {
    if (kind == FakeOptions::Streams::kHostFunctions) return queue.extension(type);
    return kind == FakeOptions::Streams::kGates ? offer<IGates>(this, type) : nullptr;
  }

  FakeOptions::Streams kind;
  HostStream queue;
};

struct AddKernel : IKernel {
  void launch(IStream& stream, const LaunchConfig& config,
              std::span<const KernelArgument> arguments) override {
    if (arguments.size() != 2) throw Error(ErrorCode::kInvalidArgument, "'add' takes 2 arguments");
    const std::span values(*static_cast<int* const*>(arguments[0].value),
                           config.grid.x * config.block.x);
    static_cast<FakeStream&>(stream).queue.enqueue(
        [values, amount = *static_cast<const int*>(arguments[1].value)] {
          for (int& value : values) value += amount;
        });
  }
};

struct FakeModule : IModule {
  std::unique_ptr<IKernel> kernel(const std::string& name) override {
    if (name != "add") throw Error(ErrorCode::kInvalidArgument, "no kernel named '" + name + "'");
    return std::make_unique<AddKernel>();
  }
};

struct FakeFramework : IFramework {
  explicit FakeFramework(FakeOptions options) : options(std::move(options)) {}

  std::string name() const override { return options.name; }
  std::vector<Hardware> hardware() override { return {open(0)->hardware(), open(1)->hardware()}; }
  std::shared_ptr<IDevice> open(int id) override {
    if (id > 1) throw Error(ErrorCode::kNoDevice, "there are two");
    return std::make_shared<FakeDevice>(options, id);
  }

  FakeOptions options;
};

}  // namespace

Hardware FakeDevice::hardware() const {
  return {options_.name, id_, "Fake device", HardwareType::kSimulated, 1, 0};
}

boost::any FakeDevice::alloc_memory(std::size_t bytes) {
  return FakeMemory{native::FlatBox(bytes)};
}

std::unique_ptr<IStream> FakeDevice::create_stream() {
  return std::make_unique<FakeStream>(options_.streams);
}

SyncResult FakeDevice::sync_in(const boost::any& target, IDevice& other, const boost::any& source,
                               std::span<const Region> regions, IStream& stream) {
  return sync_out(source, other, target, regions, stream);
}

SyncResult FakeDevice::sync_out(const boost::any& source, IDevice& other, const boost::any& target,
                                std::span<const Region> regions, IStream& stream) {
  const bool reaches = &other == this ? options_.reaches_itself
                       : native::is_host(other)
                           ? options_.reaches_host
                           : options_.reaches_peers && dynamic_cast<FakeDevice*>(&other);
  if (!reaches) {
    ++refusals;
    return SyncResult::kNoRoute;
  }
  const std::span<std::byte> from = bytes_of(source);
  const std::span<std::byte> to = bytes_of(target);
  check_regions(regions, from.size(), to.size());
  run_on(stream, [from, to, pieces = std::vector(regions.begin(), regions.end())] {
    for (const Region& piece : pieces) {
      std::memmove(to.data() + piece.target_offset, from.data() + piece.source_offset, piece.size);
    }
  });
  return SyncResult::kEnqueued;
}

void* FakeDevice::address(const boost::any& memory) { return bytes_of(memory).data(); }

std::unique_ptr<IModule> FakeDevice::compile(std::string_view source,
                                             const std::vector<std::string>& /*options*/) {
  if (source.find(' ') != std::string_view::npos)
    throw Error(ErrorCode::kCompile, "a source is one word");
  ++compilations;
  return std::make_unique<FakeModule>();
}

void* FakeDevice::extension(const boost::typeindex::type_index& type) {
  if (options_.pins) return offer<IAddressing, ICompiler, IPinning>(this, type);
  return options_.addresses ? offer<IAddressing, ICompiler>(this, type) : nullptr;
}

void FakeDevice::run_on(IStream& stream, std::function<void()> work) {
  static_cast<FakeStream&>(stream).queue.enqueue(std::move(work));
}

std::span<std::byte> FakeDevice::bytes_of(const boost::any& memory) {
  const auto* own = boost::any_cast<FakeMemory>(&memory);
  const auto& box = own ? own->box : boost::any_cast<const native::FlatBox&>(memory);
  return {box.data(), box.size()};
}

Device fake_device(const FakeOptions& options) {
  return make_device(std::make_shared<FakeDevice>(options));
}

void register_fake(const FakeOptions& options) {
  register_backend(std::make_shared<FakeFramework>(options));
}

}  // namespace ferry::testing
