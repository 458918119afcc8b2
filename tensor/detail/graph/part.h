// Steps of a graph that are enqueued under one access.
#pragma once

#include <deque>
#include <unordered_map>

#include "ferry/tensor/detail/acquire.h"
#include "ferry/tensor/detail/graph/layout.h"

namespace ferry::detail {

class Part {
 public:
  /// The steps [begin, end), which are all on one device. The arguments must outlive this.
  Part(const Recording& recording, const Layout& layout, std::size_t begin, std::size_t end,
       std::string name);
  Part(const Part&) = delete;
  Part& operator=(const Part&) = delete;

  std::size_t begin() const noexcept { return begin_; }
  std::size_t end() const noexcept { return end_; }
  const std::string& name() const noexcept { return name_; }
  DeviceState& device() const noexcept { return *recording_.steps[begin_].device; }

  /// Stops the part from building a backend graph, which would not pay for a single launch.
  void expect_one_launch() noexcept { builds_left_ = 0; }

  /// For each item, the bytes whose earlier values the part reads.
  const std::map<std::size_t, Pieces>& inputs() const noexcept { return inputs_; }

  /// Opens the access, enqueues the steps and ends the access. If there is no room for the access,
  /// it enqueues nothing, sets `refusal` and returns false. `launch` is as in `Framing`.
  /// `keep(item, copy)` is called for each item while the access is open.
  bool try_run(const Where& where, const Place& place, const Claimant* launch,
               const std::function<void(std::size_t, Copy&)>& keep, std::optional<Error>& refusal);

 private:
  using Copies = std::unordered_map<std::size_t, const Copy*>;
  /// Consecutive steps that either all can, or all cannot, go into a backend graph.
  struct Run {
    std::size_t begin;
    std::size_t end;
    bool suits_backend;
  };
  /// The backend's graphs for one set of addresses.
  struct Built {
    std::vector<void*> addresses;
    std::vector<std::unique_ptr<IGraph>> graphs;  // One for each run, or null.
  };
  class Enqueuer;

  void add_operands(std::size_t item, const Pieces& pieces, Mode mode);
  void enqueue(const Where& where, const Place& place, std::span<Lease* const> leases,
               bool& has_work);
  std::shared_ptr<const Built> graphs_for(const Place& place, std::span<Lease* const> leases);
  std::shared_ptr<const Built> build(std::span<Lease* const> leases) const;
  Copies copies_of(std::span<Lease* const> leases) const;

  const Recording& recording_;
  const Layout& layout_;
  const std::size_t begin_;
  const std::size_t end_;
  const std::string name_;
  std::vector<Run> runs_;
  std::map<std::size_t, Pieces> inputs_;
  std::set<std::size_t> written_;  // The items that some step writes.

  // These have one entry for each operand of the access.
  std::deque<AnyView> views_;
  std::vector<Operand> operands_;
  std::vector<const Frame*> frames_;
  std::vector<std::size_t> items_;
  /// The operands from this index on are temporaries, whose contents are forgotten when the access
  /// ends.
  std::size_t first_scratch_ = 0;

  SpinLock lock_;
  std::shared_ptr<const Built> built_;
  /// The addresses of the last launch, if they were not those of `built_`.
  std::vector<void*> moved_to_;
  /// A backend that fails to build this many times in a row is not asked again.
  static constexpr int kMostFailedBuilds = 3;
  int builds_left_ = kMostFailedBuilds;
};

}  // namespace ferry::detail
