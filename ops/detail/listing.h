// A job's graph as a list of steps, apart from the tensors and numbers that they work on.
#pragma once

#include <boost/container/small_vector.hpp>
#include <string_view>
#include <unordered_map>

#include "ferry/ops/detail/job.h"

namespace ferry::ops::detail {

template <class T, std::size_t kUsual>
using Small = boost::container::small_vector<T, kUsual>;

/// A tensor that is read, or a position that is counted.
struct Input {
  const AnyView* view;  // Null for a position.
  int axis;             // As in `Node`.
};

struct Listing {
  /// It has no padding, since the steps' bytes are the key under which a plan is cached.
  struct Step {
    Op op;
    /// A tensor's or a cast's `Stored`, or a number's traits.
    std::uint8_t detail = 0;
    /// Such a step only names its operand as an output, whose `Stored` is `detail`.
    bool is_output = false;
    bool is_per_row = false;
    /// In `inputs` or `numbers`.
    std::int32_t slot = 0;
    std::array<std::int32_t, 3> operands{};
  };

  explicit Listing(const char* operation) : name(operation) {}
  /// Refers to the job's nodes. Throws `kInvalidArgument` for a tensor that is not of numbers.
  explicit Listing(const Job& job);

  /// Lists the steps of one more formula, and returns the index of its last.
  std::int32_t add(const Expr& formula);
  void add_output(std::int32_t step, DType dtype, bool is_per_row);

  std::string_view key() const {
    return {reinterpret_cast<const char*>(steps.data()), steps.size() * sizeof(Step)};
  }

  const char* name;
  Small<Step, 48> steps;  // Each comes after its operands.
  Small<Input, 12> inputs;
  Small<const Number*, 8> numbers;

 private:
  std::int32_t list(const Node& node, const std::array<std::int32_t, 3>& operands);
  std::int32_t slot_for(Input input);
  std::int32_t find_shared(const Node* node) const;
  void remember_shared(const Node* node, std::int32_t step);

  // The steps of nodes that several others use. Few formulas need the map, which is slow to start.
  Small<std::pair<const Node*, std::int32_t>, 16> shared_;
  std::unordered_map<const Node*, std::int32_t> more_shared_;
};

}  // namespace ferry::ops::detail
