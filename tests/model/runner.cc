#include "tests/model/runner.h"

#include <algorithm>
#include <future>

namespace ferry::model {
namespace {

using Value = std::uint32_t;
using Tensor = SharedTensor<Value>;
using Kind = Step::Kind;

constexpr char kSource[] = R"(
#ifdef __OPENCL_VERSION__
__kernel void work(__global const uint* in, __global uint* out, uint take, uint keep, uint add, uint n) {
  const uint i = get_global_id(0);
#else
__global__ void work(const unsigned* in, unsigned* out, unsigned take, unsigned keep, unsigned add, unsigned n) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
#endif
  if (i < n) out[i] = (take ? in[i] : 0) + (keep ? keep * out[i] : 0) + add + i;
})";

struct Element {
  std::optional<Value> value;
  unsigned surely_on = 0;  // A bit for each device.
  bool maybe_lost = false;
};

struct View {
  Tensor tensor;
  std::span<Element> model;
};

void require(bool holds, const std::string& what) {
  if (!holds) throw std::logic_error(what);
}

/// One thread's tensors and their model.
class Actor {
 public:
  Actor(const World& world, int thread, bool alone)
      : world_(world), alone_(alone), places_(world.places) {
    tensors_[0] = world.shared.slice(thread * kBand, (thread + 1) * kBand);
    tensors_[0].discard();
    for (int i = 0; i < kTensorsForAThread; ++i) {
      if (i != 0) tensors_[i].resize({70 * i});
      models_[i].resize(tensors_[i].size());
      write(places_[0], {}, whole(i), 0, i);
    }
  }

  void run(const Step& step) {
    World::Place& place = places_[step.stream % places_.size()];
    const Device& device = world_.devices[place.device];
    const View view = part(step.tensor, step.begin, step.length);
    const int spare = 1 + step.other % (kTensorsForAThread - 1);
    const std::vector<Stats> before = stats();
    switch (step.kind) {
      case Kind::kFill:
        write(place, {}, view, 0, step.value);
        break;
      case Kind::kUpdate:
        write(place, {}, view, 3, step.value);
        break;
      case Kind::kCombine:
        combine(place, view, step);
        break;
      case Kind::kCheck:
        check(view);
        break;
      case Kind::kTouch:
        access(place, {view}, {}, [&] { view.tensor.read(place.stream).release(); });
        break;
      case Kind::kAbandon:
        abandon(place, view);
        break;
      case Kind::kPrefetch:
        access(place, {view}, {}, [&] { view.tensor.prefetch(place.stream); }, true);
        break;
      case Kind::kDrop:
        if (!device.is_host()) view.tensor.drop(device);
        if (!device.is_host()) forget(models_[step.tensor], place.device);
        break;
      case Kind::kDiscard:
        view.tensor.discard();
        std::ranges::fill(view.model, Element());
        break;
      case Kind::kClone:
        tensors_[spare] = view.tensor.clone();
        models_[spare] = std::vector(view.model.begin(), view.model.end());
        for (Element& element : models_[spare]) element.surely_on = 0;
        break;
      case Kind::kResize:
        tensors_[spare].resize({step.value % 64 == 0 ? 20'000 : step.length % 400});
        models_[spare].assign(tensors_[spare].size(), {});
        if (step.value % 3 == 0) {
          tensors_[spare] = adopt(std::vector(models_[spare].size(), step.value));
          std::ranges::fill(models_[spare], Element{step.value, 1});
        }
        if (step.value % 4 != 0) write(place, {}, whole(spare), 0, step.value);
        break;
      case Kind::kBudget:
        if (!device.is_host())
          device.set_memory_budget(step.value % 8 == 0 ? UINT64_MAX : 512 << step.value % 5);
        break;
      case Kind::kNewStream:
        place.stream = device.new_stream();
        break;
      case Kind::kScatter:
        for (std::uint32_t i = 0; i < 60; ++i)
          write(place, {}, part(step.tensor, 3 * i + 1, 1), 0, step.value);
        break;
    }
    forget_evicted(before);
  }

  void check_everything() {
    for (int i = 0; i < kTensorsForAThread; ++i) {
      const auto is_sure = [](const Element& element) {
        return element.value && !element.maybe_lost;
      };
      const std::vector<Element>& model = models_[i];
      for (auto begin = model.begin();
           (begin = std::find_if(begin, model.end(), is_sure)) != model.end();) {
        const auto end = std::find_if_not(begin, model.end(), is_sure);
        check(slice(i, begin - model.begin(), end - begin));
        begin = end;
      }
    }
  }

 private:
  View slice(int i, std::size_t begin, std::size_t length) {
    return {tensors_[i].slice(begin, begin + length), std::span(models_[i]).subspan(begin, length)};
  }
  View whole(int i) { return slice(i, 0, models_[i].size()); }
  View part(int i, std::size_t begin, std::size_t length) {
    if (length % 4 == 0) return whole(i);
    begin %= models_[i].size() + 1;
    return slice(i, begin, length % (models_[i].size() - begin + 1));
  }

  std::vector<Stats> stats() const {
    std::vector<Stats> all(world_.devices.size());
    std::ranges::transform(world_.devices, all.begin(), &Device::stats);
    return all;
  }

  static void forget(std::span<Element> model, std::size_t device) {
    for (Element& element : model) element.surely_on &= ~(1U << device);
  }

  void forget_evicted(const std::vector<Stats>& before) {
    for (std::size_t device = 0; device < before.size(); ++device) {
      if (world_.devices[device].stats().evicted_bytes == before[device].evicted_bytes) continue;
      for (std::vector<Element>& model : models_) forget(model, device);
    }
  }

  /// Runs `action`, which reads `reads` and overwrites `out`, and checks what it throws and moves.
  /// Returns whether it ran.
  template <class Action>
  bool access(const World::Place& place, const std::vector<View>& reads, const View& out,
              Action action, bool skips_gaps = false) {
    const Device& device = world_.devices[place.device];
    const auto rounded = [](const View& view) {
      return (view.tensor.size_bytes() + 255) / 256 * 256;
    };
    bool has_gap = false;
    bool may_have_gap = false;
    std::size_t stale = 0;
    std::size_t needed = rounded(out);
    for (const View& view : reads) {
      if (!view.tensor.aliases(out.tensor)) needed += rounded(view);
      for (const Element& element : view.model) {
        has_gap |= !element.value;
        may_have_gap |= element.maybe_lost;
        stale += element.value && (element.surely_on >> place.device & 1) == 0 ? sizeof(Value) : 0;
      }
    }
    const std::vector<Stats> before = stats();
    try {
      action();
    } catch (const Error& error) {
      if (error.code() == ErrorCode::kOutOfMemory && !device.is_host() &&
          (!alone_ || needed > device.memory_budget()))
        return false;
      if (error.code() == ErrorCode::kUninitialized && (has_gap || may_have_gap) && !skips_gaps)
        return false;
      throw;
    }
    require(skips_gaps || !has_gap, "a read of unwritten bytes succeeded");
    const Stats after = device.stats();
    if (alone_ && after.evicted_bytes == before[place.device].evicted_bytes) {
      const std::uint64_t moved = after.bytes_in - before[place.device].bytes_in;
      require(moved <= stale, std::to_string(moved) + " bytes were moved where " +
                                  std::to_string(stale) + " were stale");
    }
    require(!alone_ || after.allocated_bytes <= device.memory_budget(), "the budget is exceeded");
    forget_evicted(before);
    for (const View& view : reads) {
      for (Element& element : view.model) element.surely_on |= 1U << place.device;
    }
    return true;
  }

  /// out = in + keep * out + add + i, where `in` may be empty.
  void write(const World::Place& place, const View& in, const View& out, Value keep, Value add) {
    const auto count = static_cast<Value>(out.model.size());
    const Value take = in.model.empty() ? 0 : 1;
    const auto enqueue = [&](const auto& target) {
      if (const std::optional<Kernel>& kernel = world_.kernels[place.device]) {
        return launch(place.stream, *kernel, {(count + 31) / 32, 32}, read(in.tensor), target, take,
                      keep, add, count);
      }
      const auto [from, to] = acquire(place.stream, read(in.tensor), target);
      place.stream.enqueue([=, from = from.data(), to = to.data()] {
        for (Value i = 0; i < count; ++i)
          to[i] = (take != 0 ? from[i] : 0) + (keep != 0 ? keep * to[i] : 0) + add + i;
      });
    };
    const auto action = [&] {
      keep == 0 ? enqueue(write_only(out.tensor)) : enqueue(read_write(out.tensor));
    };
    if (!access(place, keep == 0 ? std::vector{in} : std::vector{in, out}, out, action)) return;
    for (Value i = 0; i < count; ++i) {
      out.model[i] = {
          (take != 0 ? *in.model[i].value : 0) + keep * out.model[i].value.value_or(0) + add + i,
          1U << place.device};
    }
  }

  void combine(const World::Place& place, const View& out, const Step& step) {
    const std::size_t size = models_[step.other].size();
    const View in =
        size < out.model.size()
            ? out
            : slice(step.other, step.value % (size - out.model.size() + 1), out.model.size());
    // With a shift, the result would depend on the order of a kernel's threads.
    write(place, in.tensor.overlaps(out.tensor) ? out : in, out, step.value % 2, step.value);
  }

  void abandon(const World::Place& place, const View& view) {
    const auto action = [&] {
      try {
        const auto out = view.tensor.write_only(place.stream);
        if (!world_.kernels[place.device])
          place.stream.enqueue(
              [to = out.data(), count = out.size()] { std::fill_n(to, count, 0xBAD); });
        throw std::domain_error("planted");
      } catch (const std::domain_error&) {  // Ignored: it has ended the guard.
      }
    };
    if (!access(place, {}, view, action)) return;
    forget(view.model, place.device);
    // The old value stands only where another copy has it. Other threads' evictions are unseen.
    for (Element& element : view.model) element.maybe_lost |= !alone_ || element.surely_on == 0;
    for (Element& element : view.model)
      element.surely_on = element.maybe_lost ? 0 : element.surely_on;
  }

  void check(const View& view) {
    access(world_.places[0], {view}, {}, [&] {
      const auto in = view.tensor.read(host());
      for (std::size_t i = 0; i < in.size(); ++i) {
        if (in.data()[i] != view.model[i].value)
          require(false, "element " + std::to_string(i) + " is wrong");
      }
    });
  }

  const World& world_;
  const bool alone_;
  std::vector<World::Place> places_;
  std::array<Tensor, kTensorsForAThread> tensors_;
  std::array<std::vector<Element>, kTensorsForAThread> models_;
};

std::optional<std::string> run_thread(const World& world, const Program& program, int thread) {
  std::size_t at = 0;
  try {
    Actor actor(world, thread, program.threads == 1);
    for (; at < program.steps.size(); ++at) {
      if (program.steps[at].thread == thread) actor.run(program.steps[at]);
    }
    actor.check_everything();
    return std::nullopt;
  } catch (const std::exception& error) {
    return "step " + std::to_string(at) + ": " + error.what();
  }
}

}  // namespace

World::World(const std::vector<Device>& others) : devices{host()} {
  devices.insert(devices.end(), others.begin(), others.end());
  for (std::size_t i = 0; i < devices.size(); ++i) {
    const bool runs_host_code = i == 0 || devices[i].hardware().backend == "sim";
    kernels.push_back(runs_host_code ? std::nullopt
                                     : std::optional(devices[i].compile(kSource).kernel("work")));
    places.push_back({devices[i], i});
    places.push_back({devices[i].new_stream(), i});
  }
}

std::optional<std::string> run(const World& world, const Program& program) {
  for (const Device& device : world.devices) device.set_memory_budget(UINT64_MAX);
  std::vector<std::future<std::optional<std::string>>> threads(program.threads);
  for (int i = 0; i < program.threads; ++i)
    threads[i] =
        std::async(std::launch::async, run_thread, std::cref(world), std::cref(program), i);
  std::optional<std::string> failure;
  for (auto& thread : threads) {
    if (auto found = thread.get()) failure = std::move(found);
  }
  for (const Device& device : world.devices) device.synchronize();
  return failure;
}

}  // namespace ferry::model
