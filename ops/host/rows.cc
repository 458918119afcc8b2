#include "ferry/ops/host/rows.h"

#include <algorithm>
#include <memory>

#include "ferry/ops/detail/checks.h"
#include "ferry/ops/detail/room.h"
#include "ferry/ops/host/cpu.h"
#include "ferry/ops/host/tasks.h"
#include "ferry/tensor/open_operands.h"

namespace ferry::ops::cpu {
namespace {

using ferry::detail::Mode;
using std::int64_t;

constexpr int64_t kWorthAThread = 2048;  // Elements.
constexpr int64_t kLongRow = 1 << 15;
/// The most rows whose gradients are added up in float32.
constexpr int64_t kRowsInAPart = 256;

bool suits(const AnyView& x, const AnyView& out) {
  return x.is_dense() && x.dtype() != DType::kFloat64 &&
         (!x.overlaps(out) || (x.aliases(out) && x.dtype() == out.dtype()));
}

}  // namespace

bool try_rows(const Stream& stream, RowOperation operation,
              std::initializer_list<const AnyView*> inputs, const AnyView& out, double epsilon,
              AnyView* column_sums) {
  const Device device = stream.device();
  const int64_t columns = detail::last_extent(out.shape());
  if (!serves(device) || columns < kShortestFusedRow || out.size() == 0 || !suits(out, out) ||
      !std::ranges::all_of(inputs, [&](const AnyView* x) { return suits(*x, out); }))
    return false;
  const int64_t rows = static_cast<int64_t>(out.size()) / columns;
  const int64_t wanted =
      std::clamp<int64_t>(rows * columns / kWorthAThread, 1, native::thread_count());
  std::size_t bytes = out.size_bytes();
  for (const AnyView* x : inputs) bytes += x->size_bytes();
  // A job can share one row among threads, and can work in pieces.
  if ((4 * rows < wanted && columns > kLongRow) || bytes > detail::room_on(device)) return false;

  const int64_t threads = std::min(wanted, rows);
  const int64_t parts =
      column_sums ? threads * ((rows - 1) / (threads * kRowsInAPart) + 1) : threads;
  const RowLoop loop = loops().rows(operation);
  std::array<ferry::detail::Operand, 5> operands{};
  std::size_t count = 0;
  for (const AnyView* x : inputs) operands[count++] = {x, Mode::kRead};
  operands[count++] = {&out, Mode::kWriteOnly};
  if (column_sums) {
    *column_sums = AnyTensor(DType::kFloat32, {parts, 2, columns}, "sums down the columns");
    operands[count++] = {column_sums, Mode::kWriteOnly};
  }
  return detail::finds_room([&] {
    const Where where(stream);
    ferry::detail::OpenOperands open(where, std::span(operands).first(count));
    const auto operand = [](const AnyView& x) {
      return RowWork::Operand{nullptr, detail::stored_of("a row operation", x.dtype())};
    };
    RowWork form{.out = operand(out), .columns = columns, .epsilon = epsilon};
    for (std::size_t k = 0; k < inputs.size(); ++k) form.inputs[k] = operand(*inputs.begin()[k]);
    const bool needs_a_row = operation == RowOperation::kSoftmax && out.dtype().size == 2;
    open.enqueue([=, given = inputs.size(), has_sums = column_sums != nullptr](Data data) {
      RowWork work = form;
      for (std::size_t k = 0; k < given; ++k) work.inputs[k].data = data[k];
      work.out.data = data[given];
      float* const sums = has_sums ? static_cast<float*>(data[given + 1]) : nullptr;
      share(parts, threads, [&](int64_t, int64_t begin, int64_t end) {
        const auto row = needs_a_row ? std::make_unique_for_overwrite<float[]>(columns) : nullptr;
        const auto edge = [&](int64_t i) { return rows / parts * i + std::min(i, rows % parts); };
        for (int64_t i = begin; i < end; ++i)
          loop(work, edge(i), edge(i + 1), sums ? sums + 2 * i * columns : row.get());
      });
    });
    open.finish();
  });
}

}  // namespace ferry::ops::cpu
