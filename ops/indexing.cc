#include "ferry/ops/indexing.h"

#include <algorithm>

#include "ferry/ops/detail/checks.h"
#include "ferry/ops/detail/implementations.h"
#include "ferry/ops/detail/job.h"
#include "ferry/ops/detail/lines.h"
#include "ferry/ops/detail/room.h"
#include "ferry/ops/detail/types.h"
#include "ferry/ops/gpu/tasks.h"
#include "ferry/ops/host/tasks.h"

namespace ferry::ops {
namespace {

using detail::axis_of;
using detail::evaluate;
using detail::Graph;
using detail::safe_from;

/// Up to here, a GPU takes longer to start a kernel than to run it.
constexpr std::size_t kFewElements = 1 << 20;

[[noreturn]] void refuse(const char* operation, const std::string& rule,
                         const std::vector<AnyView>& views) {
  std::string found;
  for (const AnyView& view : views) found += (found.empty() ? "" : ", ") + to_string(view.shape());
  throw Error(ErrorCode::kInvalidShape,
              std::string(operation) + " needs " + rule + ", and got " + found);
}

bool agree_beside(std::size_t axis, const Shape& a, const Shape& b) {
  if (a.rank() != b.rank()) return false;
  for (std::size_t i = 0; i < a.rank(); ++i) {
    if (i != axis && a[i] != b[i]) return false;
  }
  return true;
}

void require_integers(const char* operation, const AnyView& indices) {
  const DType::Kind kind = indices.dtype().kind;
  if (kind != DType::Kind::kInt && kind != DType::Kind::kUInt)
    detail::refuse_type(operation, "integer indices, such as int32 or int64", indices.dtype());
}

/// `work(stream)` returns false if that device cannot do it. The host also takes over from a device
/// that has no room for whole lines.
template <class Work>
void here_or_on_host(const char* operation, const Stream& stream, Work work) {
  const Device device = stream.device();
  if (device.is_host()) return void(work(stream));
  if (detail::runs_with_room([&] { return work(stream); })) return;
  work(host().default_stream());
  detail::note_fallback(operation, device);
}

/// Concatenates a few dense parts as plain bytes. Returns false if it cannot, having changed
/// nothing.
bool try_in_one_pass(const Stream& stream, const std::vector<AnyView>& parts, std::size_t rows,
                     const AnyView& out) {
  const Device device = stream.device();
  if (parts.size() > detail::kMostParts || !out.is_dense() ||
      out.size_bytes() > detail::room_on(device) / 2)
    return false;
  std::array<ferry::detail::Operand, detail::kMostParts + 1> all{};
  std::size_t count = 0;
  for (const AnyView& part : parts) {
    if (part.dtype() != out.dtype() || !part.is_dense() || part.overlaps(out)) return false;
    if (part.size() != 0) all[count++] = {&part, ferry::detail::Mode::kRead};
  }
  all[count++] = {&out, ferry::detail::Mode::kWriteOnly};
  const std::span uses(all.data(), count);
  return detail::runs_with_room([&] {
    if (!cpu::serves(device))
      return gpu::serves(device) && gpu::try_concatenate(stream, uses, rows);
    cpu::concatenate(stream, uses, rows);
    return true;
  });
}

/// One kernel that gathers from each of the parts.
Expr joined(const std::vector<AnyView>& parts, std::size_t axis, DType dtype) {
  const int back = static_cast<int>(parts[0].shape().rank() - 1 - axis);
  const Expr place = Graph::position(back);
  std::optional<Expr> all;
  std::int64_t first = 0;
  for (const AnyView& part : parts) {
    const Expr own = cast(Graph::gather(part, back, place - first), dtype);
    all = all ? select(less(place, first), *all, own) : own;
    first += part.shape()[axis];
  }
  return *all;
}

/// One kernel that gathers from `x`, which it can do if only one axis is padded.
std::optional<Expr> padded(const AnyView& x, const std::vector<std::int64_t>& before,
                           const AnyView& out, const Expr& value) {
  for (std::size_t axis = 0; axis < before.size(); ++axis) {
    if (!agree_beside(axis, x.shape(), out.shape())) continue;
    const int back = static_cast<int>(before.size() - 1 - axis);
    const Expr place = Graph::position(back) - before[axis], outside = cast(value, out.dtype());
    const Expr inside = cast(Graph::gather(x, back, place), out.dtype());
    return select(less(place, 0), outside, select(less(place, x.shape()[axis]), inside, outside));
  }
  return std::nullopt;
}

}  // namespace

Expr gather(const AnyView& x, int axis, const AnyView& indices) {
  const std::size_t along = axis_of("gather", axis, x.shape()), rank = x.shape().rank();
  require_integers("gather", indices);
  const auto back = static_cast<int>(rank - 1 - along);
  if (indices.shape().rank() == rank) return Graph::gather(x, back, indices);
  if (indices.shape().rank() != 1)
    refuse("gather", "indices with one axis, or with as many as x", {x, indices});
  std::vector<std::int64_t> extents(rank, 1);
  extents[along] = indices.shape()[0];
  return Graph::gather(x, back, indices.reshaped(Shape(extents)));
}

void scatter_add(const StreamAt& at, const AnyView& values, int axis, const AnyView& indices,
                 const AnyView& out) {
  constexpr char kName[] = "scatter_add";
  const Stream& stream = at;
  const std::size_t along = axis_of(kName, axis, out.shape());
  require_integers(kName, indices);
  detail::stored_of(kName, values.dtype());
  const detail::Stored stored = detail::stored_of(kName, out.dtype());
  if (!agree_beside(along, values.shape(), out.shape()) ||
      (indices.shape() != values.shape() && indices.shape() != Shape{values.shape()[along]}))
    refuse(kName,
           "values that differ from the output only along the axis, and an index for each value or "
           "for each place on that axis",
           {values, indices, out});
  if (values.size() == 0 || out.size() == 0) return;

  const Shape lines = detail::as_lines(values.shape(), along);
  const Shape out_lines = detail::as_lines(out.shape(), along);
  const auto input = [&](const AnyView& x, DType as, const Shape& shape) {
    return detail::dense_as(kName, stream, x.overlaps(out) ? detail::copy_of(stream, x) : x, as)
        .reshaped(shape);
  };
  const AnyTensor places =
      input(indices, indices.dtype() == DType::kInt32 ? DType::kInt32 : DType::kInt64,
            indices.size() == values.size() ? lines : Shape{1, lines[1], 1});
  const bool is_floating = detail::is_floating(type_of(stored));
  const bool is_narrow =
      is_floating && out.dtype().size == 2 && out.is_dense() && values.dtype() == out.dtype();
  if (is_narrow && stream.device().hardware().backend == "cuda" &&
      gpu::try_scatter_narrow(stream, input(values, out.dtype(), lines), places,
                              AnyTensor::from_dense(out).reshaped(out_lines)))
    return;
  const bool stays_narrow = is_narrow && cpu::serves(stream.device()) &&
                            indices.size() != values.size() && cpu::scatters_narrow(lines);
  // The 16-bit types add up in float32, and narrow integers wrap around only at the end.
  const DType dtype = is_floating ? stays_narrow ? out.dtype() : detail::computed_for(out.dtype())
                      : out.dtype().size <= 4 ? DType::kInt32
                                              : DType::kInt64;
  const AnyTensor terms = input(values, dtype, lines);
  const bool is_direct = out.is_dense() && out.dtype() == dtype;
  const AnyTensor sums =
      is_direct ? AnyTensor::from_dense(out) : AnyTensor(dtype, out.shape(), "scattered sums");
  if (!is_direct) evaluate(kName, stream, sums, 0);
  const AnyTensor into = sums.reshaped(out_lines);
  here_or_on_host(kName, stream, [&](const Stream& on) {
    (cpu::serves(on.device()) ? cpu::scatter : gpu::scatter)(on, terms, places, into);
    return true;
  });
  // A formula refuses uint64 beside a signed integer.
  if (!is_direct)
    evaluate(kName, stream, out,
             out + (out.dtype() == DType::kUInt64 ? cast(sums, out.dtype()) : sums));
}

void cumulative_sum(const StreamAt& at, const AnyView& x, int axis, const AnyView& out) {
  constexpr char kName[] = "cumulative_sum";
  const Stream& stream = at;
  const Shape lines = detail::as_lines(x.shape(), axis_of(kName, axis, x.shape()));
  if (x.shape() != out.shape()) refuse(kName, "equal shapes", {x, out});
  detail::stored_of(kName, x.dtype());
  if (detail::stored_of(kName, out.dtype()) == detail::Stored::kBool)
    detail::refuse_type(kName, "an output of integers or floating-point numbers", out.dtype());
  if (out.size() == 0) return;

  const AnyTensor sums = out.is_dense() ? AnyTensor::from_dense(out)
                                        : AnyTensor(out.dtype(), out.shape(), "a packed operand");
  const bool is_ready =
      x.is_dense() && x.dtype() == out.dtype() && (!x.overlaps(sums) || x.aliases(sums));
  if (!is_ready) evaluate(kName, stream, sums, x);
  const AnyTensor from = (is_ready ? AnyTensor::from_dense(x) : sums).reshaped(lines),
                  to = sums.reshaped(lines);
  here_or_on_host(kName, stream, [&](const Stream& on) {
    if (!cpu::serves(on.device())) return gpu::serves(on.device()) && gpu::try_scan(on, from, to);
    cpu::scan(on, from, to);
    return true;
  });
  if (!out.is_dense()) evaluate(kName, stream, out, sums);
}

void concatenate(const StreamAt& at, const std::vector<AnyView>& parts, int axis,
                 const AnyView& out) {
  constexpr char kName[] = "concatenate";
  const Stream& stream = at;
  const std::size_t along = axis_of(kName, axis, out.shape());
  std::int64_t total = 0;
  for (const AnyView& part : parts) {
    if (!agree_beside(along, part.shape(), out.shape()))
      refuse(kName, "parts that differ from the output only along the axis", {part, out});
    total += part.shape()[along];
  }
  if (total != out.shape()[along]) {
    throw Error(ErrorCode::kInvalidShape, "concatenate: the parts have " + std::to_string(total) +
                                              " indices along axis " + std::to_string(along) +
                                              ", and the output is " + to_string(out.shape()));
  }
  if (out.size() == 0) return;
  detail::stored_of(kName, out.dtype());
  const std::size_t rows = detail::as_lines(out.shape(), along)[0], run = out.size_bytes() / rows;
  if (try_in_one_pass(stream, parts, rows, out)) return;
  // Separate kernels would also each write a little of every cache line if the parts are narrow.
  if (gpu::serves(stream.device()) && parts.size() <= 8 &&
      (out.size() <= kFewElements || run < 64 * parts.size()))
    return evaluate(kName, stream, out, joined(parts, along, out.dtype()));

  std::vector<AnyView> sources;
  sources.reserve(parts.size());
  for (const AnyView& part : parts) sources.push_back(safe_from(kName, stream, part, out));
  std::vector<Interval> box = detail::all_of(out.shape());
  box[along].end = 0;
  for (const AnyView& part : sources) {
    box[along] = {box[along].end, box[along].end + part.shape()[along]};
    evaluate(kName, stream, out.block(box), part);
  }
}

void pad(const StreamAt& stream, const AnyView& x, const std::vector<std::int64_t>& before,
         const AnyView& out, const Expr& value) {
  constexpr char kName[] = "pad";
  const std::size_t rank = x.shape().rank();
  bool fits = before.size() == rank && out.shape().rank() == rank;
  for (std::size_t axis = 0; fits && axis < rank; ++axis)
    fits = before[axis] >= 0 && before[axis] <= out.shape()[axis] - x.shape()[axis];
  if (!fits) {
    std::string counts;
    for (const std::int64_t count : before)
      counts += (counts.empty() ? "" : ", ") + std::to_string(count);
    refuse(kName,
           "a count for each axis (they are {" + counts +
               "}), and an output with room for x after those",
           {x, out});
  }
  if (detail::shape_of(kName, value).rank() != 0)
    throw Error(ErrorCode::kInvalidShape, "pad needs one value, of rank 0");
  const bool is_on_gpu = gpu::serves(static_cast<const Stream&>(stream).device());
  // A kernel for each side would be slow to start, or write a little of every cache line.
  const bool suits_sides = (!is_on_gpu || out.size() > kFewElements) &&
                           detail::last_extent(x.shape()) * x.dtype().size >= 256;
  if (is_on_gpu && x.size() > 0 && !suits_sides) {
    if (const std::optional<Expr> formula = padded(x, before, out, value))
      return evaluate(kName, stream, out, *formula);
  }
  const AnyView source = safe_from(kName, stream, x, out);

  // Filling all of `out` and then overwriting the middle is quicker than a kernel for each side,
  // unless the middle is most of `out`.
  const bool fills_all = !suits_sides || x.size() <= out.size() / 4 * 3;
  if (fills_all) evaluate(kName, stream, out, value);
  std::vector<Interval> box = detail::all_of(out.shape());
  for (std::size_t axis = 0; axis < rank; ++axis) {
    const Interval middle(before[axis], before[axis] + x.shape()[axis]);
    for (const Interval side :
         {Interval(0, middle.begin), Interval(middle.end, out.shape()[axis])}) {
      box[axis] = side;
      if (!fills_all) evaluate(kName, stream, out.block(box), value);
    }
    box[axis] = middle;
  }
  evaluate(kName, stream, out.block(box), source);
}

}  // namespace ferry::ops
