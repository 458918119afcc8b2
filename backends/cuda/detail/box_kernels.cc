#include "ferry/backends/cuda/detail/box_kernels.h"

#include <algorithm>
#include <string_view>

namespace ferry::cuda::detail {
namespace {

// PTX has no templates, so `fill` replaces the names that start with a dollar sign.

static_assert(sizeof(BoxJob) == 64 && sizeof(BoxJobs) == 4032 && kBoxThreads == 256);

constexpr char kPrologue[] = R"(.version 6.0
.target sm_60
.address_size 64
.visible .entry $NAME(.param .align 8 .b8 jobs[4032]) {
  .reg .pred p;
  .reg .b32 word_bytes, words_in_row, rows, words, row, plane, a, b, c, d;
  .reg .b64 job, source, target, source_row, target_row, source_plane, target_plane, from, to, n;
  mov.u32 a, %ctaid.y;
  mov.u64 job, jobs;
  mad.wide.u32 job, a, 64, job;
  ld.param.u64 source, [job];
  ld.param.u64 target, [job+8];
  ld.param.u64 source_row, [job+16];
  ld.param.u64 target_row, [job+24];
  ld.param.u64 source_plane, [job+32];
  ld.param.u64 target_plane, [job+40];
  ld.param.u32 word_bytes, [job+48];
  ld.param.u32 words_in_row, [job+52];
  ld.param.u32 rows, [job+56];
  ld.param.u32 words, [job+60];)";

// The words of a box are numbered row by row, and neighbouring threads take neighbouring numbers.
constexpr char kAnyBox[] = R"(
  .reg .b32 i, step, x;
  mov.u32 a, %ctaid.x;
  mov.u32 b, %tid.x;
  mad.lo.u32 i, a, 256, b;
  mov.u32 step, %nctaid.x;
  mul.lo.u32 step, step, 256;
NEXT:
  setp.ge.u32 p, i, words;
  @p ret;
  div.u32 row, i, words_in_row;
  mul.lo.u32 x, row, words_in_row;
  sub.u32 x, i, x;
  div.u32 plane, row, rows;
  mul.lo.u32 a, plane, rows;
  sub.u32 row, row, a;
  mad.wide.u32 from, x, word_bytes, source;
  mad.wide.u32 to, x, word_bytes, target;
  cvt.u64.u32 n, row;
  mad.lo.u64 from, n, source_row, from;
  mad.lo.u64 to, n, target_row, to;
  cvt.u64.u32 n, plane;
  mad.lo.u64 from, n, source_plane, from;
  mad.lo.u64 to, n, target_plane, to;
  add.u32 i, i, step;
  $MOVES
  ret;
})";

constexpr char kMove[] = R"(
  setp.eq.u32 p, word_bytes, $WORD;
  @p ld.global.$TYPE $VALUE, [from];
  @p st.global.$TYPE [to], $VALUE;
  @p bra NEXT;)";

// A block reads a tile into shared memory with its threads along the planes, then writes it with
// its threads along the rows, so both sides see adjacent addresses. A thread beyond the box's edge
// reads the last row or plane again, because loads with no condition can all be in flight at once.
constexpr char kTranspose[] = R"(
  .shared .align 16 .b8 tile[$TILE_BYTES];
  .reg .b32 planes, tiles_across, first_row, first_plane, last, x, y, cell;
  div.u32 planes, words, rows;
  add.u32 tiles_across, planes, $SIDE-1;
  div.u32 tiles_across, tiles_across, $SIDE;
  mov.u32 a, %ctaid.x;
  div.u32 first_row, a, tiles_across;
  rem.u32 first_plane, a, tiles_across;
  mul.lo.u32 first_row, first_row, $SIDE;
  mul.lo.u32 first_plane, first_plane, $SIDE;
  setp.ge.u32 p, first_row, rows;
  @p ret;
  mov.u32 a, %tid.x;
  rem.u32 x, a, $SIDE;
  div.u32 y, a, $SIDE;

  add.u32 plane, first_plane, x;
  sub.u32 last, planes, 1;
  min.u32 plane, plane, last;
  mad.wide.u32 source, plane, $WORD, source;
  mov.u32 cell, tile;
  mad.lo.u32 cell, y, $LINE, cell;
  mad.lo.u32 cell, x, $WORD, cell;
  add.u32 row, first_row, y;
  sub.u32 last, rows, 1;
  $READS
  bar.sync 0;

  add.u32 row, first_row, x;
  setp.ge.u32 p, row, rows;
  @p ret;
  mad.wide.u32 target, row, $WORD, target;
  mov.u32 cell, tile;
  mad.lo.u32 cell, x, $LINE, cell;
  mad.lo.u32 cell, y, $WORD, cell;
  add.u32 plane, first_plane, y;
  $WRITES
  ret;
})";

constexpr char kRead[] = R"(
  min.u32 a, row, last;
  cvt.u64.u32 n, a;
  mad.lo.u64 from, n, source_row, source;
  ld.global.$TYPE $VALUE, [from];
  st.shared.$TYPE [cell], $VALUE;
  add.u32 row, row, $STEP;
  add.u32 cell, cell, $STEP*$LINE;)";

constexpr char kWrite[] = R"(
  setp.lt.u32 p, plane, planes;
  cvt.u64.u32 n, plane;
  mad.lo.u64 to, n, target_plane, target;
  ld.shared.$TYPE $VALUE, [cell];
  @p st.global.$TYPE [to], $VALUE;
  add.u32 plane, plane, $STEP;
  add.u32 cell, cell, $STEP*$WORD;)";

struct Word {
  unsigned bytes;
  const char* type;
  const char* value;
};

constexpr std::array<Word, 5> kWords{{{1, "u8", "a"},
                                      {2, "u16", "a"},
                                      {4, "u32", "a"},
                                      {8, "v2.u32", "{a, b}"},
                                      {16, "v4.u32", "{a, b, c, d}"}}};

std::string fill(std::string text,
                 std::initializer_list<std::pair<std::string_view, std::string>> values) {
  for (const auto& [name, value] : values) {
    for (std::size_t at = 0; (at = text.find(name, at)) != std::string::npos; at += value.size())
      text.replace(at, name.size(), value);
  }
  return text;
}

std::string for_word(const std::string& text, const Word& word) {
  return fill(
      text, {{"$WORD", std::to_string(word.bytes)}, {"$TYPE", word.type}, {"$VALUE", word.value}});
}

std::string any_box() {
  std::string moves;
  for (const Word& word : kWords) moves += for_word(kMove, word);
  return fill(kAnyBox, {{"$MOVES", moves}});
}

std::string transpose(const Word& word) {
  const unsigned side = tile_side(word.bytes);
  const unsigned step = kBoxThreads / side;
  // The padding spreads a column of the tile over all the banks of shared memory.
  const unsigned line = side * word.bytes + std::max(word.bytes, 4U);
  std::string reads;
  std::string writes;
  for (unsigned done = 0; done < side; done += step) {
    reads += kRead;
    writes += kWrite;
  }
  return for_word(fill(kTranspose, {{"$READS", reads},
                                    {"$WRITES", writes},
                                    {"$SIDE", std::to_string(side)},
                                    {"$STEP", std::to_string(step)},
                                    {"$LINE", std::to_string(line)},
                                    {"$TILE_BYTES", std::to_string(side * line)}}),
                  word);
}

}  // namespace

std::string box_kernel_ptx(std::size_t kernel) {
  return fill(kPrologue, {{"$NAME", kBoxKernelName}}) +
         (kernel == kAnyBoxKernel ? any_box() : transpose(kWords.at(kernel - 1)));
}

}  // namespace ferry::cuda::detail
