#include "ferry/ops/host/copy_runs.h"

#include <vector>

namespace ferry::ops::cpu {

const detail::Value* copied_in_runs(const Work& work) {
  const detail::Program& program = *work.program;
  const Tiling& tiling = work.tiling;
  const detail::Value& last = program.values.back();
  const auto is_tensor = [&](int i) { return program.values[i].op == Op::kTensor; };
  const bool only_moves = last.op == Op::kGather
                              ? program.values.size() == 2 && is_tensor(0) &&
                                    (tiling.varying >> program.values[0].slot & 1) == 0
                              : program.values.size() == 1 && is_tensor(0);
  const std::int64_t* const strides = tiling.folded[0].strides;
  return only_moves && program.outputs.size() == 1 && last.stored == program.outputs[0].stored &&
                 tiling.columns > 1 && strides[last.slot] == 1 && strides[tiling.operands - 1] == 1
             ? &last
             : nullptr;
}

void copy_runs(const Work& work, Data data, const detail::Value& source, std::int64_t begin,
               std::int64_t end) {
  const Tiling& tiling = work.tiling;
  const bool gathers = source.op == Op::kGather;
  const detail::Layout::Extra& table = work.extras[source.slot];
  const auto out = static_cast<int>(tiling.operands) - 1;
  const std::int64_t size = size_of(source.stored);
  const std::int64_t* const pitches = tiling.kept[0].strides;
  std::vector<std::int64_t> indices(gathers ? tiling.rows : 0), offsets(indices.size());
  const auto is_bad = [&](std::int64_t index) { return index < 0 || index >= table.extent; };
  for (std::int64_t i = begin; i < end; ++i) {
    Tiling::Offsets band, tile;
    const std::int64_t rows = tiling.place_band(i / tiling.tiles_in_band, band);
    const std::int64_t columns = tiling.place_tile(i % tiling.tiles_in_band, tile);
    const auto start_of = [&](int k, Stored stored) {
      return work.start_of(k, data) + (band[k] + tile[k]) * size_of(stored);
    };
    bool has_bad = false;
    if (gathers) {
      const detail::Value& given = work.program->values[0];
      loops()
          .moves(given.stored)
          .load(start_of(given.slot, given.stored), {1, rows, 0, pitches[given.slot]},
                indices.data());
      for (std::int64_t row = 0; row < rows; ++row) {
        has_bad |= is_bad(indices[row]);
        offsets[row] = is_bad(indices[row]) ? 0 : indices[row] * table.stride * size;
      }
    }
    std::byte* const to = start_of(out, source.stored);
    if (!gathers || table.extent > 0) {
      loops().copy_runs(rows, columns * size, start_of(source.slot, source.stored),
                        pitches[source.slot] * size, gathers ? offsets.data() : nullptr, to,
                        pitches[out] * size);
    }
    for (std::int64_t row = 0; has_bad && row < rows; ++row) {
      if (!is_bad(indices[row])) continue;
      const Moves& moves = loops().moves(source.stored);
      std::uint64_t missing = 0;
      moves.gather(nullptr, {1, 1, 0, 0}, &indices[row], 0, 0, &missing);
      for (std::int64_t column = 0; column < columns; ++column)
        moves.store(&missing, {1, 1, 0, 1}, to + (row * pitches[out] + column) * size);
    }
  }
}

}  // namespace ferry::ops::cpu
