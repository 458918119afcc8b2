#include "ferry/tensor/detail/graph/usage.h"

namespace ferry::detail {
namespace {

bool is_input(const Cell& cell) { return cell.content == Content::kHeld; }
bool is_written(const Cell& cell) { return cell.exclusive; }
bool is_unused(const Cell& cell) { return !is_input(cell) && !is_written(cell); }

}  // namespace

void Usage::note(const Footprint& bytes, Mode mode) {
  const bool reads = mode != Mode::kWriteOnly;
  const bool writes = mode != Mode::kRead;
  cells_.update(
      {&bytes, 1}, [&](const Cell& cell) { return writes ? !is_written(cell) : is_unused(cell); },
      [&](Cell& cell) {
        if (reads) cell.content = Content::kHeld;
        cell.exclusive = writes;
      });
}

bool Usage::writes_any(const Footprint& bytes) const {
  return !cells_.all(bytes, [](const Cell& cell) { return !is_written(cell); });
}

bool Usage::uses_any(const Footprint& bytes) const { return !cells_.all(bytes, is_unused); }

Pieces Usage::pieces(Mode mode) const {
  return cells_.select(whole_, [&](const Cell& cell) {
    return is_input(cell) == (mode != Mode::kWriteOnly) &&
           is_written(cell) == (mode != Mode::kRead);
  });
}

}  // namespace ferry::detail
