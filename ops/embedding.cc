#include "ferry/ops/detail/checks.h"
#include "ferry/ops/detail/outside.h"
#include "ferry/ops/primitives.h"

namespace ferry::ops {
namespace {

void look_up(const Stream& stream, const AnyView& table, const AnyView& ids, const AnyView& out) {
  // One id may have no axis, but the table has two.
  const AnyView rows = ids.shape().rank() == 0 ? out.reshaped({1, out.size()}) : out;
  detail::evaluate("embedding", stream, rows,
                   detail::Graph::gather(table, 1, detail::with_last_axis(ids)));
}

[[gnu::constructor(102)]] void add_implementations() {
  detail::implement_with_jobs<Embedding>(
      [](const Stream& stream, const Embedding& op) { look_up(stream, op.table, op.ids, op.out); });
}

}  // namespace

void embedding(const StreamAt& stream, const AnyView& table, const AnyView& ids,
               const AnyView& out) {
  const detail::Checks checks("embedding", {&table, &out});
  checks.indices(ids);
  const auto extents = out.shape().extents();
  checks.shapes(table.shape().rank() == 2 && !extents.empty() &&
                    extents.back() == table.shape()[1] &&
                    Shape(extents.first(extents.size() - 1)) == ids.shape(),
                "a table of [entries, width], and an output with a row for each id", &ids);
  if (out.size() != 0 && detail::is_for_outside<Embedding>({&table, &out}) && ids.is_dense() &&
      ids.dtype() == DType::kInt32) {
    const auto dense = AnyTensor::from_dense;
    const AnyTensor rows = dense(out);
    if (detail::offer_outside(stream,
                              Embedding{detail::Apart(dense(table), rows), dense(ids), rows}))
      return;
  }
  look_up(stream, table, ids, out);
}

}  // namespace ferry::ops
