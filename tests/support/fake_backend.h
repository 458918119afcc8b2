// A backend written as an outsider would, whose abilities a test chooses.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>

#include "ferry/framework/extensions.h"

namespace ferry::testing {

struct FakeOptions {
  enum class Streams {
    kHostFunctions,  // As a backend that runs host code.
    kGates,          // As CUDA and OpenCL.
    kBare,           // Only what the contract requires.
  };

  std::string name = "fake";
  Streams streams = Streams::kGates;
  bool addresses = true;
  bool reaches_host = true;
  bool reaches_itself = true;
  bool reaches_peers = false;
  bool pins = false;
};

/// Its events are its own, so others are bridged. Whatever it compiles has one kernel,
/// `add(int* values, int amount)`, with a thread for each value.
class FakeDevice : public IDevice, public IAddressing, public ICompiler, public IPinning {
 public:
  explicit FakeDevice(FakeOptions options, int id = 0) : options_(std::move(options)), id_(id) {}

  Hardware hardware() const override;
  boost::any alloc_memory(std::size_t bytes) override;
  std::unique_ptr<IStream> create_stream() override;
  SyncResult sync_in(const boost::any& target, IDevice& other, const boost::any& source,
                     std::span<const Region> regions, IStream& stream) override;
  SyncResult sync_out(const boost::any& source, IDevice& other, const boost::any& target,
                      std::span<const Region> regions, IStream& stream) override;
  void* address(const boost::any& memory) override;
  std::unique_ptr<IModule> compile(std::string_view source,
                                   const std::vector<std::string>& options) override;
  std::shared_ptr<void> pin(const std::shared_ptr<void>& pages, std::size_t /*bytes*/) override {
    return pages;
  }
  void* extension(const boost::typeindex::type_index& type) override;

  std::atomic<int> refusals{0};
  std::atomic<int> compilations{0};

 protected:
  /// Enqueues work as a device would: with no word to the core.
  static void run_on(IStream& stream, std::function<void()> work);
  static std::span<std::byte> bytes_of(const boost::any& memory);

 private:
  FakeOptions options_;
  int id_;
};

Device fake_device(const FakeOptions& options = {});

/// Registers a backend of two devices.
void register_fake(const FakeOptions& options);

}  // namespace ferry::testing
