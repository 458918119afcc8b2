#include "ferry/ops/gpu/repeats.h"

#include <algorithm>
#include <unordered_map>

#include "ferry/framework/extensions.h"
#include "ferry/ops/detail/outside.h"
#include "ferry/ops/detail/room.h"
#include "ferry/ops/gpu/call_form.h"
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
/// A repeat holds all its temporaries at once, so they are limited to this size. A call that needs
/// more runs long enough that the time to plan it does not matter.
constexpr std::size_t kMostScratch = 64 << 20;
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
    // Room for `enqueue`.
    std::vector<std::uintptr_t> addresses;
    std::vector<KernelArgument> arguments;
  };

  std::vector<std::uint64_t> form;
  std::weak_ptr<void> device;  // Another device may come to have its address.
  std::uint64_t room = 0;      // Another budget may call for other launches.
  bool is_cuda = false;
  std::vector<Operand> operands;
  std::vector<Launch> launches;
  std::size_t scratch_bytes = 0;
};

/// By the hash of their form.
using Scripts = std::unordered_map<std::uint64_t, Script>;

class Recording;

struct ThreadState {
  Scripts* scripts = nullptr;
  Recording* recording = nullptr;
  /// The scripts are in use further up the stack, or have been destroyed as the thread ends.
  bool is_closed = false;
};
[[gnu::tls_model("initial-exec")]] thread_local constinit ThreadState this_thread;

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
             const CallForm& form) {
  const auto lease_of = [&](const Script::Place& place) -> const Lease& {
    return open[std::min(place.operand, scratch)];
  };
  for (const auto& [at, place] : launch.origins)
    launch.values[at] = lease_of(place).offset + place.offset;
  for (const auto& [at, number, type] : launch.numbers)
    launch.values[at] = form.numbers()[number]->bytes_as(type);
  for (std::size_t k = 0; k < launch.places.size(); ++k) {
    const Lease& lease = lease_of(launch.places[k]);
    launch.addresses[k] = reinterpret_cast<std::uintptr_t>(lease.data) + launch.places[k].offset;
    launch.arguments[k] = {&launch.addresses[k], sizeof(void*), true, lease.memory, 0};
  }
  launch.arguments.back() = {launch.values.data(), launch.values.size() * sizeof(std::uint64_t)};
  open.launch(launch.kernel, launch.config, launch.arguments);
}

/// Writes a script while a call runs in the ordinary way.
class Recording {
 public:
  Recording(const Device& device, const CallForm& form) : form_(form) {
    script_.device = Handles::state(device);
    script_.room = detail::room_on(device);
    script_.is_cuda = device.hardware().backend == "cuda";
  }

  void spoil() noexcept {
    is_spoilt_ = true;
    temporaries_.clear();
  }

  void add(const detail::Task& task, const detail::OpenTask& open, const AnyTensor* partials,
           const Variant& variant, const Kernel& kernel, const Dim3& grid,
           std::span<const std::uint64_t> values) {
    // If a repeat runs out of memory, the call starts again from the beginning. So no launch may
    // follow a launch that has changed one of the call's inputs.
    if (std::ranges::count(script_.operands, Mode::kReadWrite, &Script::Operand::mode) != 0)
      spoil();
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
      if (argument == Argument::kNumber) {
        const detail::Value& value = task.program->values[k];
        // A number that is not among the call's arguments is a constant of the operation.
        const std::size_t number =
            std::ranges::find(form_.numbers(), task.numbers[value.slot]) - form_.numbers().begin();
        if (number < form_.numbers().size()) launch.numbers.push_back({at, number, value.type});
      }
      ++at;
    });
    launch.addresses.resize(launch.places.size());
    launch.arguments.resize(launch.places.size() + 1);
    script_.launches.push_back(std::move(launch));
  }

  void keep() && {
    if (is_spoilt_ || script_.launches.empty() || all_bytes_ > script_.room) return;
    Scripts& scripts = make_scripts();
    if (scripts.size() == kMostForms) scripts.clear();
    script_.form.assign(form_.words().begin(), form_.words().end());
    scripts.insert_or_assign(form_.hash(), std::move(script_));
  }

 private:
  struct Temporary {
    AnyView elements;
    std::size_t offset;
  };

  Script::Place place_of(const ferry::detail::HandleBase& x, bool is_written,
                         const detail::OpenTask& open, std::size_t k) {
    bool overlaps = false;
    for (std::size_t i = 0; i < form_.views().size(); ++i) {
      const AnyView* const view = form_.views()[i];
      if (are_one(*view, x)) return {operand_for(i, is_written, open, k)};
      overlaps |= view->overlaps(x);
    }
    for (const auto& [elements, offset] : temporaries_) {
      if (elements.aliases(x)) return {Script::Place::kScratch, offset};
      overlaps |= elements.overlaps(x);
    }
    // A tensor that is not among the call's arguments can be a temporary only if its first use
    // writes it.
    const std::size_t offset = script_.scratch_bytes;
    script_.scratch_bytes += (x.size_bytes() + 255) / 256 * 256;
    all_bytes_ += script_.scratch_bytes - offset;
    if (overlaps || !is_written || !x.is_dense() || script_.scratch_bytes > kMostScratch ||
        all_bytes_ > script_.room) {
      spoil();
    } else {
      temporaries_.push_back({AnyView(x), offset});
    }
    return {Script::Place::kScratch, offset};
  }

  std::size_t operand_for(std::size_t view, bool is_written, const detail::OpenTask& open,
                          std::size_t k) {
    std::vector<Script::Operand>& operands = script_.operands;
    const AnyView& x = *form_.views()[view];
    std::vector<std::int64_t> strides(x.is_dense() ? 0 : x.shape().rank());
    if (!x.is_dense()) open.strides(k, strides);
    const std::size_t alignment = alignment_of(open.lease(k), script_.is_cuda);
    const std::size_t index =
        std::ranges::find(operands, view, &Script::Operand::view) - operands.begin();
    if (index == operands.size()) {
      operands.push_back({view, is_written ? Mode::kWriteOnly : Mode::kRead, alignment, strides});
      all_bytes_ += x.size_bytes();
    }
    Script::Operand& operand = operands[index];
    if (is_written && operand.mode == Mode::kRead) operand.mode = Mode::kReadWrite;
    // It may have been evicted between two launches, and have come back elsewhere.
    if (operand.alignment != alignment || operand.strides != strides) spoil();
    return index;
  }

  const CallForm& form_;
  Script script_;
  std::vector<Temporary> temporaries_;
  std::size_t all_bytes_ = 0;  // That a repeat would hold at once.
  bool is_spoilt_ = false;
};

/// Returns false, having changed nothing, if no earlier call's launches suit this one.
bool repeat(const Stream& stream, const Device& device, const CallForm& form) {
  Scripts* const scripts = this_thread.scripts;
  if (!scripts) return false;
  const auto found = scripts->find(form.hash());
  if (found == scripts->end()) return false;
  Script& script = found->second;
  if (!std::ranges::equal(script.form, form.words()) || script.device.expired() ||
      script.room != detail::room_on(device))
    return false;

  const Closed closed;
  ferry::detail::Operand uses[CallForm::kMostViews + 1];
  std::size_t count = 0;
  for (const Script::Operand& operand : script.operands)
    uses[count++] = {form.views()[operand.view], operand.mode};
  const auto attempt = [&](std::size_t opened) {
    return detail::runs_with_room([&] {
      const Where where(stream);
      OpenOperands open(where, {uses, opened});
      for (std::size_t k = 0; k < count; ++k) {
        if (!lies_as_recorded(script, open, k)) return false;
      }
      for (Script::Launch& launch : script.launches) enqueue(launch, open, count, form);
      open.finish();
      return true;
    });
  };
  if (script.scratch_bytes == 0) return attempt(count);
  const AnyTensor scratch(DType::kUInt8, {script.scratch_bytes}, "partial results");
  uses[count] = {&scratch, Mode::kWriteOnly};
  return attempt(count + 1);
}

/// `described` is what `CallForm` takes after the device.
template <class Work, class... Described>
void repeat_or_record(const Stream& stream, const Work& work, const Described&... described) {
  const Device device = stream.device();
  if (!serves(device) || this_thread.is_closed || detail::may_offer_jobs()) return work();
  const CallForm form(device, described...);
  if (!form.is_whole()) return work();
  if (repeat(stream, device, form)) return;
  Recording recording(device, form);
  {
    const Closed closed(&recording);
    work();
  }
  std::move(recording).keep();
}

}  // namespace

void repeat_or_run(const Stream& stream, const detail::Job& job,
                   void (*run)(const Stream&, const detail::Job&)) {
  repeat_or_record(stream, [&] { run(stream, job); }, job);
}

void repeat_or_run(const char* operation, const Stream& stream,
                   std::initializer_list<const AnyView*> views, std::size_t outputs,
                   std::initializer_list<double> options, const std::function<void()>& work) {
  repeat_or_record(stream, work, operation, views, outputs, options);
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
