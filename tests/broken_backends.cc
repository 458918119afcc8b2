// A plug-in with the fault that FERRY_FAULT names, or none, to show that the kit catches each.
#include <cstdlib>
#include <thread>

#include "ferry/backends/native/cpu.h"
#include "ferry/framework/host_stream.h"
#include "ferry/framework/plugin.h"

namespace {

using namespace ferry;

bool has(std::string_view fault) {
  const char* chosen = std::getenv("FERRY_FAULT");
  return chosen && chosen == fault;
}

struct Memory {
  native::FlatBox box;
};

struct HastyEvent : IEvent {
  explicit HastyEvent(std::shared_ptr<IEvent> real) : real(std::move(real)) {}
  bool query() override { return true; }
  void synchronize() override { real->synchronize(); }

  std::shared_ptr<IEvent> real;
};

class BrokenStream : public HostStream {
 public:
  void copy(std::function<void()> work) {
    if (has("reorders") && !held_) {
      held_ = std::move(work);
      return;
    }
    HostStream::enqueue(std::move(work));
    let_go();
  }

  void enqueue(std::function<void()> function) override {
    HostStream::enqueue([function = std::move(function)] {
      try {
        function();
      } catch (...) {
        if (!has("swallows_errors")) throw;
      }
    });
  }

  std::shared_ptr<IEvent> record() override {
    let_go();
    if (has("completes_early")) return std::make_shared<HastyEvent>(HostStream::record());
    return HostStream::record();
  }

  bool wait(const std::shared_ptr<IEvent>& event) override {
    return has("ignores_waits") || HostStream::wait(event);
  }

  void synchronize() override {
    if (!has("does_not_synchronize")) record()->synchronize();
  }

 private:
  void let_go() {
    if (has("reorders") && held_) HostStream::enqueue(std::exchange(held_, nullptr));
  }

  std::function<void()> held_;
};

void copy_piece(const native::FlatBox& from, const native::FlatBox& to, Region piece) {
  if (has("ignores_source_offset")) piece.source_offset = 0;
  if (has("ignores_target_offset")) piece.target_offset = 0;
  if (has("writes_past_the_end") && piece.size < std::min(from.size(), to.size())) ++piece.size;
  std::copy_n(from.data() + piece.source_offset, piece.size, to.data() + piece.target_offset);
}

void copy_piece(const native::FlatBox& from, const native::FlatBox& to, PitchedRegion piece) {
  if (has("rounds_plane_pitch") && piece.rows.count > 1)
    piece.planes.source_pitch -= piece.planes.source_pitch % piece.rows.source_pitch;
  native::copy_pitched(from.data(), to.data(), piece);
}

class BrokenDevice : public IDevice, public IPitchedCopies {
 public:
  Hardware hardware() const override { return {"broken", 0, "Broken", HardwareType::kSimulated}; }

  boost::any alloc_memory(std::size_t bytes) override {
    if (!has("aliases_memory")) return Memory{native::FlatBox(bytes)};
    static const Memory only{native::FlatBox(1 << 20)};
    return only;
  }

  std::unique_ptr<IStream> create_stream() override { return std::make_unique<BrokenStream>(); }

  SyncResult sync_in(const boost::any& target, IDevice& other, const boost::any& source,
                     std::span<const Region> regions, IStream& stream) override {
    return sync_out(source, other, target, regions, stream);
  }

  SyncResult sync_out(const boost::any& source, IDevice& other, const boost::any& target,
                      std::span<const Region> regions, IStream& stream) override {
    if (has("copies_first_region") && !regions.empty()) regions = regions.first(1);
    return enqueue_copies(source, other, target, regions, stream);
  }

  SyncResult pitched_in(const boost::any& target, IDevice& other, const boost::any& source,
                        std::span<const PitchedRegion> boxes, IStream& stream) override {
    return pitched_out(source, other, target, boxes, stream);
  }

  SyncResult pitched_out(const boost::any& source, IDevice& other, const boost::any& target,
                         std::span<const PitchedRegion> boxes, IStream& stream) override {
    return enqueue_copies(source, other, target, boxes, stream);
  }

  void* extension(const boost::typeindex::type_index& type) override {
    return offer<IPitchedCopies>(this, type);
  }

 private:
  /// A `Piece` is a `Region` or a `PitchedRegion`.
  template <class Piece>
  static SyncResult enqueue_copies(const boost::any& source, IDevice& other,
                                   const boost::any& target, std::span<const Piece> pieces,
                                   IStream& stream) {
    if (!native::is_host(other)) return SyncResult::kNoRoute;
    const native::FlatBox from = box_of(source);
    const native::FlatBox to = box_of(target);
    if constexpr (std::is_same_v<Piece, Region>) {
      check_regions(pieces, from.size(), to.size());
    } else {
      check_pitched(pieces, from.size(), to.size());
    }
    static_cast<BrokenStream&>(stream).copy([=, kept = std::vector(pieces.begin(), pieces.end())] {
      for (const Piece& piece : kept) copy_piece(from, to, piece);
    });
    return SyncResult::kEnqueued;
  }

  static native::FlatBox box_of(const boost::any& memory) {
    const auto* own = boost::any_cast<Memory>(&memory);
    return own ? own->box : boost::any_cast<native::FlatBox>(memory);
  }
};

struct Framework : IFramework {
  std::string name() const override { return has("takes_a_name") ? "sim" : "broken"; }
  std::vector<Hardware> hardware() override { return {BrokenDevice().hardware()}; }
  std::shared_ptr<IDevice> open(int /*id*/) override { return std::make_shared<BrokenDevice>(); }
};

}  // namespace

// As FERRY_PLUGIN, with a version that can be wrong.
extern "C" FERRY_API int ferry_plugin_abi() { return has("is_from_the_future") ? 99 : kPluginAbi; }
extern "C" FERRY_API IFramework* ferry_plugin_create() { return new Framework; }
