// The part of a variant's source that finds a thread's points and runs the body on them.
#include <array>

#include "ferry/kernels/detail/draft.h"
#include "ferry/kernels/detail/text.h"

namespace ferry::detail::portable {
namespace {

constexpr char kAxes[] = "xyz";

/// For each of the device's axes, an expression that is added to `x`, `y` or `z`.
using Offsets = std::array<std::string, 3>;

class LoopWriter {
 public:
  explicit LoopWriter(Draft& draft)
      : draft_(draft),
        out_(draft.out),
        variant_(draft.variant),
        axes_(std::min(draft.site.axes, 3)) {}

  void run() {
    const int axes = draft_.site.axes;
    for (int axis = 0; axis < 3; ++axis) {
      out_ << "const long n" << kAxes[axis] << " = "
           << (axis < axes ? "n.extent" + std::to_string(axes - 1 - axis) : "1")
           << (axis == kZ && axes == 4 ? " * n.extent0;\n" : ";\n");
    }
    variant_.walks ? write_walk() : write_tiles();
  }

 private:
  /// Sets `first0` and so on to the kernel's own indices at `x`, `y` and `z`.
  void write_first_indices() {
    const int axes = draft_.site.axes;
    for (int axis = 0; axis < axes; ++axis) {
      out_ << "const long first" << axis << " = n.begin" << axis << " + ";
      if (axes == 4 && axis < 2) {
        out_ << (axis == 0 ? "z / n.extent1;\n" : "z % n.extent1;\n");
      } else {
        out_ << kAxes[axes - 1 - axis] << ";\n";
      }
    }
  }

  /// The kernel's indices for the point at `offsets` from the thread's first. With four axes, the
  /// first two share z, which is then never unrolled.
  std::vector<std::string> indices_of(const Offsets& offsets) const {
    std::vector<std::string> indices;
    for (int axis = draft_.site.axes; axis-- > 0;)
      indices.push_back("(first" + std::to_string(indices.size()) + " + " +
                        (axis < 3 ? offsets[axis] : "0") + ')');
    return indices;
  }

  /// Makes each view that has the range's rank count from the thread's first point. A stencil's
  /// subscripts then become constants, so the compiler sees which loads its points have in common.
  void write_origins() {
    for (const std::size_t p : draft_.views) {
      if (draft_.memory(p) != Memory::kGlobal || draft_.type(p).rank != draft_.site.axes) continue;
      out_ << 'v' << p << ".data = p" << int{variant_.views[p].same_as} << ";\n";
      for (int axis = 0; axis < draft_.site.axes; ++axis) {
        const int phase = axis + 1 == draft_.site.axes ? variant_.views[p].phase : 0;
        out_ << 'v' << p << ".origin[" << axis << "] = first" << axis << " - " << phase << ";\n"
             << 'v' << p << ".data += stride" << p << '_' << axis << " * v" << p << ".origin["
             << axis << "];\n";
      }
    }
  }

  /// Calls the body for one point. `results` is the prefix of the variables that take its results.
  void write_call(const Offsets& offsets, const std::string& results = "r") {
    out_ << "ferry_body(";
    for (std::size_t p = 0; p < draft_.site.parameters.size(); ++p) {
      const Role role = draft_.role(p);
      out_ << (is_view(role) ? "v" : role == Role::kValue ? "value" : '&' + results) << p << ", ";
    }
    for (const std::string& index : indices_of(offsets)) out_ << index << ", ";
    out_ << "FERRY_THREAD(x, 0) % " << int{variant_.lanes} << ");\n";
  }

  /// The loops for a CPU, where each thread walks through one contiguous part of the range. A sum
  /// is built from partial sums of 4,096 points, so that it stays accurate.
  void write_walk() {
    out_ << "const long count = nx * ny * nz;\n"
            "const long each = (count + FERRY_BLOCKS(x, 0) - 1) / FERRY_BLOCKS(x, 0);\n"
            "const long end = min(count, each * (FERRY_BLOCK(x, 0) + 1));\n"
            "for (long at = each * FERRY_BLOCK(x, 0); at < end;) {\n";
    write_identities(draft_, "part");
    out_ << "for (const long stop = min(end, at + 4096); at < stop;) {\n"
            "const long row = at / nx, y = row % ny, z = row / ny;\n"
            "const long first = at - row * nx, last = min(nx, first + stop - at);\n"
            "for (long x = first; x < last; ++x) {\n";
    write_first_indices();
    write_call({"0", "0", "0"}, "part");
    out_ << "}\nat += last - first;\n}\n";
    write_folds(draft_, "part");
    out_ << "}\n";
  }

  /// On a GPU. A thread whose points are all inside the range runs them with no test between, so
  /// that all their loads can start before the first store.
  void write_tiles() {
    for (int axis = axes_; axis-- > 0;) write_first_point(axis);
    write_first_indices();
    if (variant_.unroll[kY] * variant_.unroll[kZ] > 1) write_origins();
    const auto& unroll = variant_.unroll;
    if (variant_.vector * unroll[kX] * unroll[kY] * unroll[kZ] == 1) {
      write_call({"0", "0", "0"});
    } else {
      std::vector<std::string> starts(unroll[kX]);
      for (int i = 0; i < unroll[kX]; ++i) starts[i] = distance_to(std::to_string(i));
      out_ << "if (x + " << starts.back() << " + " << int{variant_.vector} << " <= nx";
      for (int axis = kY; axis < axes_; ++axis)
        out_ << " && " << kAxes[axis] << " + " << int{unroll[axis]} << " <= n" << kAxes[axis];
      out_ << ") {\n";
      write_whole_tile(starts);
      out_ << "} else {\n";
      write_edge_tile();
      out_ << "}\n";
    }
    out_ << std::string(axes_, '}') << '\n';
  }

  /// Sets `x`, `y` or `z` to the thread's first point, and opens a brace.
  void write_first_point(int axis) {
    const char name = kAxes[axis];
    const std::string which = std::string("(") + name + ", " + std::to_string(axis) + ')';
    const std::string lanes = " / " + std::to_string(axis == kX ? variant_.lanes : 1) + ") * ";
    const int neighbours = axis == kX ? variant_.vector : variant_.unroll[axis];
    const int each = axis == kX ? variant_.vector * variant_.unroll[kX] : neighbours;
    const auto in_block = [&](int in_thread) {
      return "(long)((FERRY_THREADS" + which + lanes + std::to_string(in_thread) + ')';
    };
    const std::string tile = in_block(each);
    out_ << "long " << name << " = " << (variant_.interleaves ? in_block(neighbours) : tile)
         << " * FERRY_BLOCK" << which << " + (FERRY_THREAD" << which << lanes << neighbours
         << ";\n";
    if (variant_.repeats) {
      out_ << "for (; " << name << " < n" << name << "; " << name << " += " << tile
           << " * FERRY_BLOCKS" << which << ") {\n";
    } else {
      out_ << "if (" << name << " < n" << name << ") {\n";
    }
  }

  /// The address of staged view `p`'s element at a point.
  std::string address(std::size_t p, const Offsets& offsets) const {
    const std::vector<std::string> indices = indices_of(offsets);
    Text text;
    text << "(p" << p;
    for (int axis = 0, rank = draft_.type(p).rank; axis < rank; ++axis)
      text << " + stride" << p << '_' << axis << " * " << indices[indices.size() - rank + axis];
    return text.str() + ')';
  }

  /// `element` picks the point's element from a staged view's variable.
  void write_staged_call(const Offsets& offsets, const std::string& element) {
    for (const std::size_t p : draft_.views) {
      if (variant_.views[p].is_staged)
        out_ << 'v' << p << ".data = &s" << int{variant_.views[p].same_as} << element << ";\n";
    }
    write_call(offsets);
  }

  /// A tile's rows are counted along y, and then along z.
  Offsets offsets_of(int row, const std::string& along_x) const {
    return {along_x, std::to_string(row % variant_.unroll[kY]),
            std::to_string(row / variant_.unroll[kY])};
  }

  static std::string suffix_of(int row, std::size_t i) {
    return '_' + std::to_string(row) + '_' + std::to_string(i);
  }

  /// From the thread's first point to its `i`th vector.
  std::string distance_to(const std::string& i) const {
    return i + " * " + std::to_string(variant_.width * variant_.vector) +
           (variant_.interleaves ? " * (long)FERRY_BLOCKS(x, 0)" : "");
  }

  /// Loads or stores the staged views' elements for one row of a tile. Outputs are loaded too, in
  /// case the body does not write every element. Where it does, the compiler removes the load.
  void write_transfers(int row, const std::vector<std::string>& starts, bool stores) {
    for (const std::size_t p : draft_.staged) {
      if (stores && !draft_.is_written(p)) continue;
      for (std::size_t i = 0; i < starts.size(); ++i) {
        const std::string kept = 's' + std::to_string(p) + suffix_of(row, i);
        const std::string place = address(p, offsets_of(row, starts[i]));
        if (!stores)
          out_ << stored_name(draft_.type(p)) << ' ' << kept << '[' << int{variant_.vector}
               << "];\n";
        if (variant_.vector > 1) {
          write_vector(draft_.type(p), kept, place, stores);
        } else if (stores) {
          out_ << '*' << place << " = " << kept << "[0];\n";
        } else {
          out_ << kept << "[0] = *" << place << ";\n";
        }
      }
    }
  }

  /// Moves 16 bytes at a time. Elements are cut out of those with shifts, because NVIDIA's OpenCL
  /// would keep a union in memory.
  void write_vector(const Type& type, const std::string& kept, const std::string& place,
                    bool stores) {
    const std::size_t size = type.dtype.size;
    const std::string word = size == 8 ? "ulong" : "uint";
    const std::size_t bytes = std::min<std::size_t>(16, size * variant_.vector);
    const std::size_t words = bytes / std::max<std::size_t>(size, 4);
    const std::size_t in_word = bytes / size / words;
    const std::string stored = stored_name(type);
    const bool is_real = stored == "float" || stored == "double";
    for (std::size_t e = 0; e < variant_.vector;) {
      Text memory;
      memory << "((FERRY_GLOBAL " << word << words << "*)" << place << ")[" << e * size / bytes
             << ']';
      out_ << "{ " << word << words << " bits"
           << (stores ? " = {0, 0" + std::string(words == 4 ? ", 0, 0}" : "}")
                      : " = " + memory.str())
           << ";\n";
      for (std::size_t i = 0; i < bytes / size; ++i, ++e) {
        const std::string bits = std::string("bits.") + "xyzw"[i / in_word];
        const std::string element = kept + '[' + std::to_string(e) + ']';
        const std::size_t shift = i % in_word * size * 8;
        if (is_real && stores) {
          out_ << bits << " = as_" << word << '(' << element << ");\n";
        } else if (is_real) {
          out_ << element << " = as_" << stored << '(' << bits << ");\n";
        } else if (stores) {
          out_ << bits << " |= ((" << word << ')' << element << " & "
               << (~std::uint64_t{0} >> (64 - 8 * size)) << "U) << " << shift << ";\n";
        } else {
          out_ << element << " = " << bits << " >> " << shift << ";\n";
        }
      }
      out_ << (stores ? memory.str() + " = bits; }\n" : "}\n");
    }
  }

  /// Runs the body for a tile that lies wholly inside the range. `starts` has the distance along x
  /// to each vector. Each call is written out, because in a loop, even an unrolled one, compilers
  /// rearrange the addresses first, and then fail to see that two points of a stencil load the same
  /// element.
  void write_whole_tile(const std::vector<std::string>& starts) {
    const auto& unroll = variant_.unroll;
    const int rows = unroll[kY] * unroll[kZ];
    for (int row = 0; row < rows; ++row) write_transfers(row, starts, false);
    for (int row = 0; row < rows; ++row) {
      for (std::size_t i = 0; i < starts.size(); ++i) {
        for (int e = 0; e < variant_.vector; ++e)
          write_staged_call(offsets_of(row, starts[i] + " + " + std::to_string(e)),
                            suffix_of(row, i) + '[' + std::to_string(e) + ']');
      }
      write_transfers(row, starts, true);
    }
  }

  void write_edge_tile() {
    const std::string start = distance_to("i");
    const Offsets offsets{start + " + e", "j", "k"};
    int depth = 0;
    const auto loop = [&](char name, int count, const std::string& condition) {
      if (count == 1) return void(out_ << "const int " << name << " = 0;\n");
      out_ << "#pragma unroll 1\nfor (int " << name << " = 0; " << name << " < " << count << " && "
           << condition << "; ++" << name << ") {\n";
      ++depth;
    };
    if (axes_ > kZ) loop('k', variant_.unroll[kZ], "z + k < nz");
    if (axes_ > kY) loop('j', variant_.unroll[kY], "y + j < ny");
    loop('i', variant_.unroll[kX], "x + " + start + " < nx");
    if (variant_.vector > 1 && variant_.unroll[kX] > 1) {
      // Taken one element at a time, the last tile would hold up the whole kernel.
      out_ << "if (x + " << start << " + " << int{variant_.vector} << " <= nx) {\n";
      write_whole_tile({start});
      out_ << "continue;\n}\n";
    }
    loop('e', variant_.vector, "x + " + offsets[kX] + " < nx");
    for (const std::size_t p : draft_.staged)
      out_ << stored_name(draft_.type(p)) << " s" << p << " = *" << address(p, offsets) << ";\n";
    write_staged_call(offsets, "");
    for (const std::size_t p : draft_.staged) {
      if (draft_.is_written(p)) out_ << '*' << address(p, offsets) << " = s" << p << ";\n";
    }
    out_ << std::string(depth, '}') << '\n';
  }

  Draft& draft_;
  std::ostream& out_;
  const Variant& variant_;
  const int axes_;  // Of the device's three, those in use.
};

}  // namespace

void write_loops(Draft& draft) { LoopWriter(draft).run(); }

}  // namespace ferry::detail::portable
