#include "ferry/ops/detail/job.h"

#include <algorithm>
#include <forward_list>

#include "ferry/ops/detail/outside.h"
#include "ferry/ops/detail/pieces.h"
#include "ferry/ops/detail/room.h"
#include "ferry/ops/detail/stages.h"
#include "ferry/ops/detail/task.h"
#include "ferry/ops/detail/types.h"
#include "ferry/ops/gpu/repeats.h"
#include "ferry/ops/gpu/target.h"
#include "ferry/ops/gpu/tasks.h"

namespace ferry::ops::detail {
namespace {

/// An input's extent along the axis that is `back` from the last. An axis that is gathered along
/// counts as 1, since it need not match the job's shape.
std::int64_t extent_of(const Input& input, std::size_t back) {
  const std::span<const std::int64_t> extents = input.view->shape().extents();
  return std::cmp_equal(input.axis, back) ? 1 : extents[extents.size() - 1 - back];
}

bool broadcasts(const Input& input, const Shape& shape) {
  const std::size_t rank = input.view->shape().rank();
  if (rank > shape.rank()) return false;
  for (std::size_t back = 0; back < rank; ++back) {
    const std::int64_t extent = extent_of(input, back);
    if (extent != 1 && extent != shape.extents()[shape.rank() - 1 - back]) return false;
  }
  return true;
}

[[noreturn]] void refuse_shapes(const Job& job, const Input& input) {
  throw Error(ErrorCode::kInvalidShape,
              std::string(job.name) +
                  ": the shapes do not broadcast: " + to_string(input.view->dtype()) + ' ' +
                  to_string(input.view->shape()) + " into " + to_string(job.shape));
}

/// Whether writing the outputs could change elements of `input` that have yet to be read.
bool is_disturbed(const Job& job, const Input& input) {
  return std::ranges::any_of(job.results, [&](const Result& result) {
    // A plain reduction stores a row's result after all reading for that row.
    const auto is_stored_last = [&] {
      return job.results.size() == 1 && only_reduces(job) &&
             input.view->shape() == result.out.shape();
    };
    return input.view->overlaps(result.out) &&
           ((result.is_per_row && !is_stored_last()) || input.axis != kNoAxis ||
            !input.view->aliases(result.out) || input.view->size() != result.out.size());
  });
}

/// One row of a job with several stages is one thread's work on the host, and one block's on a GPU.
/// That is best, unless the rows are long and too few to keep the device busy.
bool suits_one_kernel(const Device& device, const Job& job, const Listing& listing) {
  constexpr std::size_t kShortRow = 1 << 15;
  const std::size_t rows = job.kept->size();
  if (gpu::serves(device) &&
      std::cmp_greater(job.shape.size() / rows, gpu::Target::of(device).longest_walk))
    return false;
  const std::size_t workers = device.hardware().type == HardwareType::kGpu
                                  ? device.hardware().compute_units / 4
                                  : native::thread_count();
  return (rows >= workers || job.shape.size() / rows <= kShortRow) &&
         row_may_fit(device, job, listing);
}

void plan_and_run(const Stream& stream, const Job& job) {
  Listing listing(job);
  for (const Input& input : listing.inputs) {
    if (input.view && !broadcasts(input, job.shape)) refuse_shapes(job, input);
  }
  const std::shared_ptr<const Plan> plan = plan_for(listing);
  if (job.shape.size() == 0 || offer_outside(stream, job)) return;
  const Device device = stream.device();
  if (job.kept && !only_reduces(job) && !suits_one_kernel(device, job, listing))
    return evaluate_by_stages(stream, job, false);

  std::forward_list<AnyView> copies;
  for (Input& input : listing.inputs) {
    if (input.view && is_disturbed(job, input))
      input.view = &copies.emplace_front(copy_of(stream, *input.view));
  }
  Small<const AnyView*, 4> outputs;
  for (const Result& result : job.results) outputs.push_back(&result.out);
  const auto at_once = [&] {
    run_plan(job.name, stream, plan, {job.shape, job.kept, job.shape, job.kept},
             {listing.inputs.data(), listing.inputs.size()},
             {listing.numbers.data(), listing.numbers.size()}, {outputs.data(), outputs.size()});
  };
  // Pieces are uploaded from the host's copy, so they cannot save memory on the host itself.
  if (device.is_host() || !runs_tasks(device)) return at_once();
  if (may_fit(device, job, listing) && finds_room(at_once)) return;
  gpu::note_other_work();
  evaluate_in_pieces(stream, job, listing);
}

}  // namespace

void evaluate(const Stream& stream, const Job& job) {
  gpu::repeat_or_run(stream, job, plan_and_run);
}

void evaluate(const char* name, const Stream& stream, const AnyView& out, const Expr& formula) {
  const Result result{out, formula};
  evaluate(stream, {name, out.shape(), {&result, 1}});
}

AnyView copy_of(const Stream& stream, const AnyView& x) {
  gpu::note_other_work();
  const AnyTensor copy(x.dtype(), x.shape(), "an input that overlaps the output");
  const Device device = stream.device();
  const bool fits = runs_tasks(device) && x.size_bytes() <= room_on(device) / 2;
  if (!fits || !finds_room([&] { copy.copy_from(stream, x); })) copy.copy_from(host(), x);
  return copy;
}

AnyView apart_from(const Stream& stream, const AnyView& x,
                   std::initializer_list<const AnyView*> outputs) {
  const auto overlaps = [&](const AnyView* out) { return x.overlaps(*out); };
  return std::ranges::any_of(outputs, overlaps) ? copy_of(stream, x) : x;
}

AnyView safe_from(const char* operation, const Stream& stream, const AnyView& x,
                  const AnyView& out) {
  stored_of(operation, x.dtype());
  require_readable(stream.device(), x);
  return apart_from(stream, x, {&out});
}

Shape shape_of(const char* name, const Expr& formula) {
  const Node& root = Graph::root(formula);
  if (root.op == Op::kTensor) return root.view().shape();
  Listing listing(name);
  listing.add(formula);
  Small<std::int64_t, 8> extents;
  for (const Input& input : listing.inputs) {
    const std::size_t rank = input.view ? input.view->shape().rank() : 0;
    if (rank > extents.size()) extents.insert(extents.begin(), rank - extents.size(), 1);
    for (std::size_t back = 0; back < rank; ++back) {
      if (extent_of(input, back) != 1) extents[extents.size() - 1 - back] = extent_of(input, back);
    }
  }
  return Shape(std::span<const std::int64_t>(extents.data(), extents.size()));
}

DType dtype_computed(const char* name, const Expr& formula, DType out) {
  Listing listing(name);
  listing.add_output(listing.add(formula), out, false);
  return dtype_for(stored_of(plan_for(listing)->parts.back().program.outputs[0].computed));
}

}  // namespace ferry::ops::detail
