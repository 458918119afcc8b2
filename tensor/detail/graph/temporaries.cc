#include "ferry/tensor/detail/graph/temporaries.h"

#include "ferry/tensor/detail/graph/usage.h"

namespace ferry::detail {
namespace {

/// Temporaries share memory only beyond this total, because sharing orders steps that could
/// otherwise run side by side.
constexpr std::size_t kMostBytesApart = std::size_t{16} << 20;

struct Temporary {
  Storage* storage;
  std::size_t first_step;
  std::size_t last_step;
  std::vector<StepOperand*> operands = {};
  bool is_only_on_device = true;
};

bool is_unreachable(const std::shared_ptr<Storage>& storage) {
  if (storage.use_count() != 1) return false;
  // A guard or an export could still reach the storage without a handle, but only if it has ever
  // had a copy.
  bool has_copy = false;
  Storage::Locked(*storage)->copies.visit(Range{0, storage->size()},
                                          [&](const Copy&) { has_copy = true; });
  return !has_copy;
}

bool has_input(const Temporary& temporary) {
  Usage usage(temporary.storage->size());
  for (const StepOperand* operand : temporary.operands) usage.note(operand->bytes, operand->mode);
  return !usage.pieces(Mode::kRead).empty() || !usage.pieces(Mode::kReadWrite).empty();
}

/// The result is in the order of the temporaries' first steps.
std::vector<Temporary> find_temporaries(Recording& recording, const DeviceState& device) {
  std::vector<Temporary> found;
  std::map<const Storage*, std::size_t> places;
  for (std::size_t i = 0; i < recording.steps.size(); ++i) {
    for (StepOperand& operand : recording.steps[i].operands) {
      if (!places.contains(operand.storage)) {
        if (recording.scratch.contains(operand.storage) ||
            !is_unreachable(recording.storages.at(operand.storage)))
          continue;
        places[operand.storage] = found.size();
        found.push_back({operand.storage, i, i});
      }
      Temporary& temporary = found[places[operand.storage]];
      temporary.last_step = i;
      temporary.operands.push_back(&operand);
      temporary.is_only_on_device &= recording.steps[i].device == &device;
    }
  }
  std::erase_if(found, has_input);
  return found;
}

class Packer {
 public:
  Packer(Recording& recording, DeviceState& device)
      : recording_(recording),
        has_addresses_(find_extension<IAddressing>(device.backend()) != nullptr),
        most_apart_(std::min(kMostBytesApart, device.pool().limit() / 64)) {}

  bool can_move(const Temporary& temporary) const {
    const Frame whole{Range{0, temporary.storage->size()}, true};
    return temporary.is_only_on_device &&
           std::ranges::all_of(temporary.operands, [&](const StepOperand* operand) {
             return !operand->frame.is_exact || (!has_addresses_ && operand->frame == whole);
           });
  }

  /// Gives the temporary a place. Call it in the order of their first steps.
  void add(const Temporary& temporary) {
    while (!busy_.empty() && busy_.begin()->first < temporary.first_step) {
      const std::size_t place = busy_.extract(busy_.begin()).mapped();
      free_.emplace(places_[place].size, place);
    }
    const std::size_t bytes = temporary.storage->size();
    const std::size_t size = Pool::rounded(bytes);
    // Take the smallest free place that is large enough, or else the largest, which then grows.
    auto fit = free_.lower_bound(bytes);
    if (fit != free_.begin() && (fit == free_.end() || fit->first / 2 > size)) --fit;
    std::size_t place = places_.size();
    if (fit != free_.end() && fit->first / 2 <= size && size / 2 <= fit->first &&
        total_ > most_apart_) {
      place = free_.extract(fit).mapped();
    } else {
      places_.emplace_back();
    }
    const std::size_t growth = size - std::min(size, places_[place].size);
    places_[place].size += growth;
    total_ += growth;
    places_[place].tenants.push_back(&temporary);
    busy_.emplace(temporary.last_step, place);
  }

  /// Moves the temporaries into one slab. On a backend without addresses an operand must keep its
  /// offset in its block, so each place gets a slab of its own.
  void finish() {
    Storage* const one = has_addresses_ && total_ != 0 ? make_slab(total_) : nullptr;
    std::size_t offset = 0;
    for (const Place& place : places_) {
      one ? move_in(place, *one, offset) : move_in(place, *make_slab(place.size), 0);
      offset += place.size;
    }
  }

 private:
  struct Place {
    std::size_t size = 0;
    std::vector<const Temporary*> tenants = {};
  };

  Storage* make_slab(std::size_t size) {
    const std::shared_ptr<Storage> slab = Storage::create(size, 1, "a graph's temporaries");
    recording_.storages.emplace(slab.get(), slab);
    recording_.scratch.insert(slab.get());
    return slab.get();
  }

  void move_in(const Place& place, Storage& slab, std::size_t offset) {
    for (std::size_t i = 0; i < place.tenants.size(); ++i) {
      const Temporary& tenant = *place.tenants[i];
      for (StepOperand* operand : tenant.operands) {
        const Footprint& extent = operand->frame.extent;
        operand->storage = &slab;
        operand->bytes = operand->bytes.at(operand->bytes.offset() + offset);
        // The frame need not stay exact: a copy that holds the start of a slab has it at offset 0.
        operand->frame = {extent.at(extent.offset() + offset)};
      }
      const bool is_last = i + 1 == place.tenants.size();
      recording_.vacancies.push_back(
          {&slab,
           {offset, offset + place.size},
           tenant.last_step + 1,
           is_last ? recording_.steps.size() : place.tenants[i + 1]->first_step});
      replaced_.push_back(recording_.storages.extract(tenant.storage).mapped());
    }
  }

  Recording& recording_;
  const bool has_addresses_;
  const std::size_t most_apart_;
  std::vector<Place> places_;
  std::size_t total_ = 0;
  std::multimap<std::size_t, std::size_t> busy_;  // Places, by their tenant's last step.
  std::multimap<std::size_t, std::size_t> free_;  // Places with no tenant, by their size.
  /// Keeps the replaced storages alive. The maps are keyed by address, so a new slab must not reuse
  /// the address of one.
  std::vector<std::shared_ptr<Storage>> replaced_;
};

}  // namespace

void pack_temporaries(Recording& recording, DeviceState& device) {
  const std::vector<Temporary> temporaries = find_temporaries(recording, device);
  Packer packer(recording, device);
  for (const Temporary& temporary : temporaries) {
    if (packer.can_move(temporary)) {
      packer.add(temporary);
      continue;
    }
    recording.scratch.insert(temporary.storage);
    recording.vacancies.push_back({temporary.storage,
                                   {0, temporary.storage->size()},
                                   temporary.last_step + 1,
                                   recording.steps.size()});
  }
  packer.finish();
}

}  // namespace ferry::detail
