#include "ferry/ops/detail/checks.h"
#include "ferry/ops/detail/lines.h"
#include "ferry/ops/detail/outside.h"
#include "ferry/ops/indexing.h"
#include "ferry/ops/primitives.h"

namespace ferry::ops {
namespace {

void look_up(const Stream& stream, const AnyView& table, const AnyView& ids, const AnyView& out) {
  // One id may have no axis, but the table has two.
  const AnyView rows = ids.shape().rank() == 0 ? out.reshaped({1, out.size()}) : out;
  detail::evaluate("embedding", stream, rows,
                   detail::Graph::gather(table, 1, detail::with_last_axis(ids)));
}

bool has_row_for_each(const AnyView& rows, const AnyView& ids, const AnyView& table) {
  const auto extents = rows.shape().extents();
  return table.shape().rank() == 2 && !extents.empty() && extents.back() == table.shape()[1] &&
         Shape(extents.first(extents.size() - 1)) == ids.shape();
}

[[gnu::constructor(102)]] void implement_embedding() {
  detail::implement_with_jobs<Embedding>(
      [](const Stream& stream, const Embedding& op) { look_up(stream, op.table, op.ids, op.out); });
}

}  // namespace

void embedding(const StreamAt& stream, const AnyView& table, const AnyView& ids,
               const AnyView& out) {
  const detail::Checks checks("embedding", {&table, &out});
  checks.indices(ids);
  checks.shapes(has_row_for_each(out, ids, table),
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

void embedding_gradient(const StreamAt& stream, const AnyView& ids, const AnyView& dy,
                        const AnyView& dtable) {
  static constexpr char kName[] = "embedding_gradient";
  const detail::Checks checks(kName, {&dy, &dtable});
  checks.indices(ids);
  checks.shapes(has_row_for_each(dy, ids, dtable),
                "a dy with a row for each id, and a table of [entries, width]", &ids);
  const auto flat = [&](const AnyView& x, const Shape& shape) {
    return detail::dense_as(kName, stream, detail::safe_from(kName, stream, x, dtable), x.dtype())
        .reshaped(shape);
  };
  const AnyView rows = flat(dy, {ids.size(), dtable.shape()[1]}), places = flat(ids, {ids.size()});
  detail::evaluate(kName, stream, dtable, 0.0);
  scatter_add(stream, rows, 0, places, dtable);
}

}  // namespace ferry::ops
