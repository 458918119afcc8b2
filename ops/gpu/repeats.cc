#include "ferry/ops/gpu/repeats.h"

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "ferry/framework/extensions.h"
#include "ferry/ops/detail/outside.h"
#include "ferry/ops/detail/room.h"
#include "ferry/ops/gpu/mapping.h"
#include "ferry/ops/gpu/tasks.h"

namespace ferry::ops::gpu {
namespace {

using detail::Small;
using ferry::detail::Handles;
using ferry::detail::Lease;
using ferry::detail::Mode;
using ferry::detail::OpenOperands;

/// A thread that has seen more forms than this starts afresh.
constexpr std::size_t kMostForms = 1024;
/// A repeat holds all its temporaries at once. Work that needs more hides the time to plan it.
constexpr std::size_t kMostScratch = 4 << 20;
constexpr std::size_t kWidestPack = 16;

/// The launches of one call, with its tensors and numbers left open.
struct Script {
  /// One of the call's views that is used.
  struct Operand {
    std::size_t view;
    Mode mode;
    std::size_t alignment;
    std::vector<std::int64_t> strides;  // Empty if it is dense.
  };
  /// A kernel's tensor. The temporaries lie in one scratch tensor, which follows the operands.
  struct Place {
    static constexpr std::size_t kScratch = SIZE_MAX;
    std::size_t operand, offset = 0;
  };
  struct Origin {
    std::size_t at;  // Among the values.
    Place place;
  };
  struct Number {
    std::size_t at, number;
    detail::Type type;
  };
  struct Launch {
    Kernel kernel;  // It does not keep its device alive.
    LaunchConfig config;
    std::vector<Place> places;
    std::vector<std::uint64_t> values;
    std::vector<Origin> origins;
    std::vector<Number> numbers;
  };

  std::weak_ptr<void> device;  // Another device may come to have its address.
  bool is_cuda = false;
  std::vector<Operand> operands;
  std::vector<Launch> launches;
  std::size_t scratch_bytes = 0, all_bytes = 0;
};

struct FormHash : std::hash<std::string_view> {
  using is_transparent = void;
};
using Scripts = std::unordered_map<std::string, Script, FormHash, std::equal_to<>>;

struct ThreadState {
  Scripts* scripts = nullptr;
  Recording* recording = nullptr;
  /// The scripts are in use further up the stack, or have been destroyed as the thread ends.
  bool is_closed = false;
};
thread_local constinit ThreadState this_thread;

Scripts& make_scripts() {
  struct Owner {
    ~Owner() { this_thread = {.is_closed = true}; }
    Scripts scripts;
  };
  thread_local Owner owner;
  return *(this_thread.scripts = &owner.scripts);
}

class Closed {
 public:
  explicit Closed(Recording* recording = nullptr) noexcept {
    state_.is_closed = true;
    state_.recording = recording;
  }
  ~Closed() {
    state_.is_closed = false;
    state_.recording = nullptr;
  }
  Closed(const Closed&) = delete;
  Closed& operator=(const Closed&) = delete;

 private:
  ThreadState& state_ = this_thread;
};

/// Whether one access serves for both, with the same strides where a kernel needs those.
bool are_one(const ferry::detail::HandleBase& a, const ferry::detail::HandleBase& b) {
  return a.aliases(b) && (a.is_dense() || a.shape() == b.shape());
}

/// As far as the choice of a kernel depends on it.
std::size_t alignment_of(const Lease& lease, bool is_cuda) {
  const std::size_t bits =
      (is_cuda ? reinterpret_cast<std::uintptr_t>(lease.data) : lease.offset) | kWidestPack;
  return bits & -bits;
}

bool lies_as_recorded(const Script& script, const OpenOperands& open, std::size_t k) {
  const Script::Operand& operand = script.operands[k];
  if (alignment_of(open[k], script.is_cuda) != operand.alignment) return false;
  if (operand.strides.empty()) return true;
  Small<std::int64_t, 8> strides(operand.strides.size());
  open.strides(k, {strides.data(), strides.size()});
  return std::ranges::equal(strides, operand.strides);
}

void enqueue(Script::Launch& launch, OpenOperands& open, std::size_t scratch,
             std::span<const detail::Number> numbers) {
  const auto lease_of = [&](const Script::Place& place) -> const Lease& {
    return open[std::min(place.operand, scratch)];
  };
  for (const auto& [at, place] : launch.origins)
    launch.values[at] = lease_of(place).offset + place.offset;
  for (const auto& [at, number, type] : launch.numbers)
    launch.values[at] = numbers[number].bytes_as(type);
  std::uintptr_t addresses[detail::kMostOperands + 1];
  Small<KernelArgument, detail::kMostOperands + 2> arguments(launch.places.size() + 1);
  for (std::size_t k = 0; k < launch.places.size(); ++k) {
    const Lease& lease = lease_of(launch.places[k]);
    addresses[k] = reinterpret_cast<std::uintptr_t>(lease.data) + launch.places[k].offset;
    arguments[k] = {&addresses[k], sizeof(void*), true, lease.memory, 0};
  }
  arguments.back() = {launch.values.data(), launch.values.size() * sizeof(std::uint64_t)};
  open.launch(launch.kernel, launch.config, {arguments.data(), arguments.size()});
}

}  // namespace

/// Writes a script while a call runs in the ordinary way.
class Recording {
 public:
  explicit Recording(const Call& call) : call_(call) {
    script_.device = Handles::state(call.device_);
    script_.is_cuda = call.device_.hardware().backend == "cuda";
  }

  void spoil() noexcept {
    is_spoilt_ = true;
    temporaries_.clear();
  }

  void add(const detail::Task& task, const detail::OpenTask& open, const AnyTensor* partials,
           const Variant& variant, const Kernel& kernel, const Dim3& grid,
           std::span<const std::uint64_t> values) {
    Script::Launch launch{Kernel({std::shared_ptr<void>(), Handles::state(kernel).get()}),
                          {grid, variant.threads},
                          {},
                          {values.begin(), values.end()}};
    Script::Place places[detail::kMostOperands + 1];
    for (std::size_t k = 0; k <= task.operands.size() && !is_spoilt_; ++k) {
      const ferry::detail::HandleBase* x = partials;
      if (k < task.operands.size()) x = task.operands[k].view;
      if (x) launch.places.push_back(places[k] = place_of(*x, k >= task.first_output(), open, k));
    }
    if (is_spoilt_) return;
    std::size_t at = 0;
    for_each_argument(*task.program, variant, script_.is_cuda, [&](Argument argument, int k, int) {
      if (argument == Argument::kOrigin) launch.origins.push_back({at, places[k]});
      if (argument == Argument::kNumber && !call_.numbers_.empty()) {
        const detail::Value& number = task.program->values[k];
        launch.numbers.push_back(
            {at, static_cast<std::size_t>(task.number_sources[number.slot]), number.type});
      }
      ++at;
    });
    script_.launches.push_back(std::move(launch));
  }

  void keep() && {
    if (is_spoilt_ || script_.launches.empty()) return;
    Scripts& scripts = make_scripts();
    if (scripts.size() == kMostForms) scripts.clear();
    scripts.insert_or_assign(std::string(call_.form_, call_.size_), std::move(script_));
  }

 private:
  struct Temporary {
    AnyView elements;
    std::size_t offset;
  };

  Script::Place place_of(const ferry::detail::HandleBase& x, bool is_written,
                         const detail::OpenTask& open, std::size_t k) {
    bool overlaps = false;
    for (std::size_t i = 0; i < call_.views_.size(); ++i) {
      const AnyView* const view = call_.views_[i];
      if (view && are_one(*view, x)) return {operand_for(i, is_written, open, k)};
      overlaps |= view && view->overlaps(x);
    }
    for (const auto& [elements, offset] : temporaries_) {
      if (elements.aliases(x)) return {Script::Place::kScratch, offset};
      overlaps |= elements.overlaps(x);
    }
    // It can only be a temporary if its first use is to write it.
    const std::size_t offset = script_.scratch_bytes;
    script_.scratch_bytes += (x.size_bytes() + 255) / 256 * 256;
    script_.all_bytes += script_.scratch_bytes - offset;
    if (overlaps || !is_written || !x.is_dense() || script_.scratch_bytes > kMostScratch) {
      spoil();
    } else {
      temporaries_.push_back({AnyView(x), offset});
    }
    return {Script::Place::kScratch, offset};
  }

  std::size_t operand_for(std::size_t view, bool is_written, const detail::OpenTask& open,
                          std::size_t k) {
    std::vector<Script::Operand>& operands = script_.operands;
    const AnyView& x = *call_.views_[view];
    std::vector<std::int64_t> strides(x.is_dense() ? 0 : x.shape().rank());
    if (!x.is_dense()) open.strides(k, strides);
    const std::size_t alignment = alignment_of(open.lease(k), script_.is_cuda);
    const std::size_t index =
        std::ranges::find(operands, view, &Script::Operand::view) - operands.begin();
    if (index == operands.size()) {
      operands.push_back({view, is_written ? Mode::kWriteOnly : Mode::kRead, alignment, strides});
      script_.all_bytes += x.size_bytes();
    }
    Script::Operand& operand = operands[index];
    if (is_written && operand.mode == Mode::kRead) operand.mode = Mode::kReadWrite;
    // It may have been evicted between two launches, and have come back elsewhere.
    if (operand.alignment != alignment || operand.strides != strides) spoil();
    return index;
  }

  const Call& call_;
  Script script_;
  std::vector<Temporary> temporaries_;
  bool is_spoilt_ = false;
};

Call::Call(const Stream& stream, const Device& device, std::span<const AnyView* const> views,
           std::size_t first_output, std::span<const detail::Number> numbers)
    : stream_(stream),
      device_(device),
      views_(views),
      numbers_(numbers),
      can_repeat_(serves(device) && views.size() < OpenOperands::kMost &&
                  !detail::may_offer_jobs()) {
  add_to_form(reinterpret_cast<std::intptr_t>(Handles::state(device).get()));
  add_to_form(static_cast<std::int64_t>(views.size()));
  for (std::size_t i = 0; can_repeat_ && i < views.size(); ++i) {
    if (!views[i]) {
      add_to_form(-1);
      continue;
    }
    const AnyView& x = *views[i];
    std::size_t same_as = i;
    for (std::size_t j = i; j-- > 0;) {
      if (!views[j]) continue;
      if (are_one(*views[j], x)) {
        same_as = j;
      } else if (i >= first_output && views[j]->overlaps(x)) {
        can_repeat_ = false;
      }
    }
    add_to_form(static_cast<std::int64_t>(x.dtype().size << 24 |
                                          static_cast<std::size_t>(x.dtype().kind) << 16 |
                                          same_as << 8 | x.is_dense()));
    add_to_form(x.shape());
  }
}

bool Call::repeat() const {
  const ThreadState& state = this_thread;
  if (!can_repeat_ || state.is_closed || !state.scripts) return false;
  const auto found = state.scripts->find(std::string_view(form_, size_));
  if (found == state.scripts->end()) return false;
  Script& script = found->second;
  if (script.device.expired() || script.all_bytes > detail::room_on(device_)) return false;

  const Closed closed;
  ferry::detail::Operand uses[OpenOperands::kMost];
  std::size_t count = 0;
  for (const Script::Operand& operand : script.operands)
    uses[count++] = {views_[operand.view], operand.mode};
  std::optional<AnyTensor> scratch;
  if (script.scratch_bytes != 0) {
    scratch.emplace(DType::kUInt8, Shape{script.scratch_bytes}, "partial results");
    uses[count] = {&*scratch, Mode::kWriteOnly};
  }
  return detail::runs_with_room([&] {
    const Where where(stream_);
    OpenOperands open(where, {uses, count + scratch.has_value()});
    for (std::size_t k = 0; k < count; ++k) {
      if (!lies_as_recorded(script, open, k)) return false;
    }
    for (Script::Launch& launch : script.launches) enqueue(launch, open, count, numbers_);
    open.finish();
    return true;
  });
}

void Call::record(const std::function<void()>& work) const {
  if (!can_repeat_ || this_thread.is_closed) return work();
  Recording recording(*this);
  {
    const Closed closed(&recording);
    work();
  }
  std::move(recording).keep();
}

void note_launch(const detail::Task& task, const detail::OpenTask& open, const AnyTensor* partials,
                 const Variant& variant, const Kernel& kernel, const Dim3& grid,
                 std::span<const std::uint64_t> values) {
  if (Recording* const recording = this_thread.recording)
    recording->add(task, open, partials, variant, kernel, grid, values);
}

void note_other_work() noexcept {
  if (Recording* const recording = this_thread.recording) recording->spoil();
}

}  // namespace ferry::ops::gpu
