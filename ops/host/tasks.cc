// A task runs step by step over tiles that stay in the first-level cache, so memory is passed over
// once however long the formula is.
#include "ferry/ops/host/tasks.h"

#include <algorithm>

#include "ferry/ops/host/copy_runs.h"
#include "ferry/ops/host/work.h"

namespace ferry::ops::cpu {
namespace {

using detail::kMostValues;
using detail::Layout;
using Kind = Instruction::Kind;

bool is_contiguous(const Block& block) { return block.outer == 1 && block.inner_stride == 1; }

/// Whether a tile of it has the same bytes as the tensor.
bool needs_no_conversion(Stored stored) {
  return stored != Stored::kBool && stored == stored_of(type_of(stored));
}

/// One thread's tiles.
class Worker {
 public:
  Worker(const Work& work, Data data)
      : work_(work),
        data_(data),
        tiling_(work.tiling),
        code_(work.code),
        capacity_(tiling_.rows * tiling_.columns),
        // Buffers that are a multiple of a page apart would compete for the same sets of the cache.
        pitch_(capacity_ / 8 + 2),
        memory_(std::make_unique_for_overwrite<Line[]>(pitch_ * code_.buffers)),
        kept_(code_.instructions.size()) {
    for (const auto [index, number] : code_.constants) {
      const detail::Value& value = work.program->values[index];
      const std::uint64_t bytes = work.numbers[value.slot].bytes_as(value.type);
      loops().moves(stored_of(value.type)).load(&bytes, {1, capacity_, 0, 0}, buffer(number));
      registers_[index] = buffer(number);
    }
  }

  /// For a program with no folds. Tiles are numbered through all the bands.
  void run_tiles(std::int64_t begin, std::int64_t end) {
    for (std::int64_t band = begin / tiling_.tiles_in_band; band * tiling_.tiles_in_band < end;
         ++band) {
      const std::int64_t first = band * tiling_.tiles_in_band;
      enter_band(band);
      run_pass(code_.passes[0], std::max(begin, first) - first,
               std::min(end - first, tiling_.tiles_in_band));
    }
  }

  void run_band(std::int64_t band) {
    enter_band(band);
    for (const Code::Pass& pass : code_.passes) {
      run_pass(pass, 0, tiling_.tiles_in_band);
      finish_folds(pass);
    }
  }

  /// What `run_split` leaves for each band and split, in values of eight bytes.
  static std::int64_t saved_size(const Work& work) {
    return 2 * work.tiling.rows * (work.code.passes[0].end - work.code.passes[0].folds);
  }

  void run_split(std::int64_t band, std::int64_t split, std::int64_t* saved) {
    const Code::Pass& pass = code_.passes[0];
    enter_band(band);
    run_pass(pass, tiling_.tiles_in_band * split / tiling_.splits,
             tiling_.tiles_in_band * (split + 1) / tiling_.splits);
    for (const Instruction& fold : range(pass.folds, pass.end)) {
      fold.fold->start(rows_, {saved, saved + tiling_.rows});
      fold.fold->merge(rows_, partials_of(fold), 0, {saved, saved + tiling_.rows});
      saved += 2 * tiling_.rows;
    }
  }

  void finish_splits(std::int64_t band, std::int64_t* saved) {
    const Code::Pass& pass = code_.passes[0];
    enter_band(band);
    run_pass(pass, 0, 0);
    for (std::int64_t split = 0; split < tiling_.splits; ++split) {
      for (const Instruction& fold : range(pass.folds, pass.end)) {
        fold.fold->merge(rows_, {saved, saved + tiling_.rows}, 0, partials_of(fold));
        saved += 2 * tiling_.rows;
      }
    }
    finish_folds(pass);
    run_pass(code_.passes[1], 0, 0);
  }

 private:
  struct alignas(64) Line {
    std::byte bytes[64];
  };
  /// Which elements an instruction last loaded into its tile, so that it need not load them again.
  struct Kept {
    std::int64_t source = -1;
    Block block{};
  };

  void* buffer(int number) const { return &memory_[number * pitch_]; }
  Partials partials_of(const Instruction& fold) const {
    return {buffer(fold.buffer + 1), static_cast<std::int64_t*>(buffer(fold.buffer + 2))};
  }
  std::span<const Instruction> range(int begin, int end) const {
    return {code_.instructions.data() + begin, code_.instructions.data() + end};
  }

  void enter_band(std::int64_t band) {
    band_ = band;
    rows_ = tiling_.place_band(band, band_offsets_);
  }

  /// How many partial results a fold keeps. When vectors run across rows, a few rows would not fill
  /// a vector, so each row then gets several partial results.
  std::int64_t width_of(const Instruction& fold) const {
    const bool has_copies = tiling_.is_across && fold.operand < 0 && tiling_.kept[0].extent < 16;
    return has_copies ? rows_ * std::min<std::int64_t>(tiling_.columns, 16) : rows_;
  }

  void run_pass(const Code::Pass& pass, std::int64_t first_tile, std::int64_t end_tile) {
    columns_ = 1;
    std::fill_n(tile_offsets_.begin(), tiling_.operands, 0);
    for (const Instruction& instruction : range(pass.before, pass.elements)) run(instruction);
    for (const Instruction& fold : range(pass.folds, pass.end))
      fold.fold->start(width_of(fold), partials_of(fold));
    for (std::int64_t tile = first_tile; tile < end_tile && pass.elements != pass.end; ++tile) {
      columns_ = tiling_.place_tile(tile, tile_offsets_);
      for (const Instruction& instruction : range(pass.elements, pass.end)) run(instruction);
    }
    for (const Instruction& fold : range(pass.folds, pass.end)) {
      for (std::int64_t copy = rows_; copy < width_of(fold); copy += rows_)
        fold.fold->merge(rows_, partials_of(fold), copy, partials_of(fold));
    }
  }

  void finish_folds(const Code::Pass& pass) {
    for (const Instruction& fold : range(pass.folds, pass.end)) {
      fold.fold->finish(rows_, partials_of(fold), buffer(fold.buffer));
      registers_[fold.result] = buffer(fold.buffer);
    }
  }

  /// The current tile's place in an operand with these strides, as one run if it can be.
  Block block_with(std::int64_t row_stride, std::int64_t column_stride) const {
    const Block block = tiling_.is_across ? Block{columns_, rows_, column_stride, row_stride}
                                          : Block{rows_, columns_, row_stride, column_stride};
    if (block.inner == 1) return {1, block.outer, 0, block.outer_stride};
    if (block.outer == 1 || block.outer_stride == block.inner * block.inner_stride)
      return {1, block.outer * block.inner, 0, block.inner_stride};
    return block;
  }
  Block block_of(int operand) const {
    return block_with(tiling_.kept[0].strides[operand], tiling_.folded[0].strides[operand]);
  }
  std::int64_t offset_of(int operand) const {
    return band_offsets_[operand] + tile_offsets_[operand];
  }
  std::byte* address_of(const Instruction& instruction) const {
    return work_.start_of(instruction.operand, data_) +
           offset_of(instruction.operand) * size_of(instruction.stored);
  }

  bool is_kept(const Instruction& instruction, std::int64_t source, const Block& block) {
    if (!instruction.keeps_tile) return false;
    Kept& kept = kept_[&instruction - code_.instructions.data()];
    const Kept before = std::exchange(kept, {source, block});
    return before.source == source && before.block == block;
  }

  void load(const Instruction& instruction, void* tile) {
    const Block block = block_of(instruction.operand);
    if (instruction.may_borrow && is_contiguous(block) && needs_no_conversion(instruction.stored)) {
      registers_[instruction.result] = address_of(instruction);
    } else if (!is_kept(instruction, offset_of(instruction.operand), block)) {
      instruction.moves->load(address_of(instruction), block, tile);
    }
  }

  void count(int operand, std::int64_t* tile) const {
    const auto [outer, inner, outer_stride, inner_stride] = block_of(operand);
    const std::int64_t first = work_.extras[operand].first + offset_of(operand);
    for (std::int64_t o = 0; o < outer; ++o) {
      std::int64_t position = first + o * outer_stride;
#pragma omp simd linear(position : inner_stride)
      for (std::int64_t i = 0; i < inner; ++i) {
        tile[o * inner + i] = position;
        position += inner_stride;
      }
    }
  }

  void gather_rows(const Instruction& instruction, const std::int64_t* indices,
                   std::byte* tile) const {
    const int k = instruction.operand;
    const Layout::Extra& table = work_.extras[k];
    const Block row{1, columns_, 0, tiling_.folded[0].strides[k]};
    const int size = size_of(stored_of(type_of(instruction.stored)));
    for (std::int64_t r = 0; r < rows_; ++r, tile += columns_ * size) {
      if (indices[r] >= 0 && indices[r] < table.extent) {
        const std::int64_t offset = r * tiling_.kept[0].strides[k] + indices[r] * table.stride;
        instruction.moves->load(address_of(instruction) + offset * size_of(instruction.stored), row,
                                tile);
        continue;
      }
      for (std::int64_t c = 0; c < columns_; ++c)
        instruction.moves->gather(nullptr, {1, 1, 0, 0}, &indices[r], 0, 0, tile + c * size);
    }
  }

  void step_and_store(const Instruction& instruction, void* tile,
                      const std::array<const void*, 3>& x) {
    const Block block = block_of(instruction.operand);
    const bool is_direct = is_contiguous(block) && needs_no_conversion(instruction.stored);
    instruction.step(rows_ * columns_, is_direct ? address_of(instruction) : tile, x[0], x[1],
                     x[2]);
    if (!is_direct) instruction.output->store(tile, block, address_of(instruction));
  }

  void fold(const Instruction& instruction, const void* tile) const {
    const int k = instruction.operand;
    const Positions positions =
        k < 0 ? Positions{}
              : Positions{work_.extras[k].first + offset_of(k), tiling_.folded[0].strides[k]};
    tiling_.is_across
        ? instruction.fold->across(rows_ * columns_, width_of(instruction), tile, positions,
                                   partials_of(instruction))
        : instruction.fold->along(rows_, columns_, tile, positions, partials_of(instruction));
  }

  void run(const Instruction& instruction) {
    std::array<const void*, 3> x{};
    for (int k = 0; k < 3; ++k)
      x[k] = instruction.sources[k] < 0 ? nullptr : registers_[instruction.sources[k]];
    void* const tile = instruction.buffer < 0 ? nullptr : buffer(instruction.buffer);
    if (instruction.result >= 0) registers_[instruction.result] = tile;
    const int k = instruction.operand;
    switch (instruction.kind) {
      case Kind::kLoad:
        return load(instruction, tile);
      case Kind::kCount:
        return count(k, static_cast<std::int64_t*>(tile));
      case Kind::kGather:
        return instruction.moves->gather(address_of(instruction), block_of(k),
                                         static_cast<const std::int64_t*>(x[0]),
                                         work_.extras[k].stride, work_.extras[k].extent, tile);
      case Kind::kGatherRows:
        return gather_rows(instruction, static_cast<const std::int64_t*>(x[0]),
                           static_cast<std::byte*>(tile));
      case Kind::kSpread:
        if (const Block block = block_with(1, 0); !is_kept(instruction, band_, block))
          instruction.moves->load(x[0], block, tile);
        return;
      case Kind::kStep:
        return instruction.step(rows_ * columns_, tile, x[0], x[1], x[2]);
      case Kind::kStepAndStore:
        return step_and_store(instruction, tile, x);
      case Kind::kStore:
        return instruction.output->store(x[0], block_of(k), address_of(instruction));
      case Kind::kFold:
        return fold(instruction, x[0]);
    }
  }

  const Work& work_;
  const Data data_;
  const Tiling& tiling_;
  const Code& code_;
  const std::int64_t capacity_, pitch_;
  const std::unique_ptr<Line[]> memory_;
  detail::Small<Kept, 24> kept_;
  std::array<const void*, 2 * kMostValues> registers_;
  std::int64_t band_ = 0, rows_ = 0, columns_ = 0;
  Tiling::Offsets band_offsets_, tile_offsets_;
};

void execute(const Work& work, Data data) {
  const Tiling& tiling = work.tiling;
  if (const detail::Value* const source = copied_in_runs(work)) {
    return share(tiling.bands * tiling.tiles_in_band, tiling.threads,
                 [&](std::int64_t, std::int64_t begin, std::int64_t end) {
                   copy_runs(work, data, *source, begin, end);
                 });
  }
  if (work.program->stages == 0) {
    return share(tiling.bands * tiling.tiles_in_band, tiling.threads,
                 [&](std::int64_t, std::int64_t begin, std::int64_t end) {
                   Worker(work, data).run_tiles(begin, end);
                 });
  }
  const std::int64_t each = tiling.splits == 1 ? 0 : Worker::saved_size(work);
  const auto saved =
      std::make_unique_for_overwrite<std::int64_t[]>(tiling.bands * tiling.splits * each);
  share(tiling.bands * tiling.splits, tiling.threads,
        [&](std::int64_t, std::int64_t begin, std::int64_t end) {
          Worker worker(work, data);
          for (std::int64_t i = begin; i < end; ++i) {
            tiling.splits == 1
                ? worker.run_band(i)
                : worker.run_split(i / tiling.splits, i % tiling.splits, &saved[i * each]);
          }
        });
  if (tiling.splits == 1) return;
  share(tiling.bands,
        std::min(tiling.threads,
                 threads_for(static_cast<double>(tiling.bands * tiling.splits * each))),
        [&](std::int64_t, std::int64_t begin, std::int64_t end) {
          Worker worker(work, data);
          for (std::int64_t band = begin; band < end; ++band)
            worker.finish_splits(band, &saved[band * tiling.splits * each]);
        });
}

}  // namespace

bool serves(const Device& device) {
  const std::string_view backend = device.hardware().backend;
  return backend == "native" || backend == "sim";
}

void run(const Stream& stream, const detail::Task& task) {
  const Where where(stream);
  detail::OpenTask open(where, task);
  open->enqueue([work = std::make_shared<const Work>(task, open, Layout(task, open))](Data data) {
    execute(*work, data);
  });
  open->finish();
}

}  // namespace ferry::ops::cpu
