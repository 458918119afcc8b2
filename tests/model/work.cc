#include "tests/model/work.h"

#include <sstream>

namespace ferry::model {
namespace {

constexpr char kDialects[] = R"(
#ifdef __OPENCL_VERSION__
#define KERNEL __kernel
#define GLOBAL __global
#define INDEX get_global_id(0)
#else
#define KERNEL extern "C" __global__
#define GLOBAL
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)
#endif
)";

/// `with_strides` passes a stride for each axis, so each rank needs a kernel of its own.
std::string source_for(int rank) {
  const auto parameters = [](const char* name, int count) {
    std::string list;
    for (int axis = 0; axis < count; ++axis) list += text_of(", long ", name, axis);
    return list;
  };
  std::ostringstream source;
  source << kDialects << "KERNEL void work(GLOBAL const unsigned* in" << parameters("in", rank)
         << ", GLOBAL unsigned* out" << parameters("out", rank) << parameters("extent", kMostAxes)
         << ", unsigned take, unsigned keep, unsigned add, unsigned slope) {\n"
         << "  const unsigned i = INDEX;\n"
         << "  long rest = i, from = 0, to = 0;\n";
  for (int axis = rank - 1; axis >= 0; --axis) {
    source << "  from += rest % extent" << axis << " * in" << axis << ";\n"
           << "  to += rest % extent" << axis << " * out" << axis << ";\n"
           << "  rest /= extent" << axis << ";\n";
  }
  source << "  if (rest != 0) return;\n"
         << "  out[to] = (take ? take * in[from] : 0) + (keep ? keep * out[to] : 0) + add + slope "
            "* i;\n"
         << "}\n";
  return source.str();
}

template <class Input, class Output>
void enqueue(const Place& place, const Input& input, const Output& output, const View& in,
             const View& out, const Formula& formula) {
  if (!place.runs_host_code()) {
    const Axes& extents = out.layout.extents;
    static_assert(kMostAxes == 5);
    return launch(place.stream, place.kernels[extents.rank - 1],
                  {(extents.product() + 31) / 32, 32}, input.with_strides(), output.with_strides(),
                  extents[0], extents[1], extents[2], extents[3], extents[4], formula.take,
                  formula.keep, formula.add, formula.slope);
  }
  const auto [source, target] = acquire(place.stream, input, output);
  place.stream.enqueue([formula, from = source.data(), from_layout = layout_in(source, in),
                        to = target.data(), to_layout = layout_in(target, out)] {
    Value added = formula.add;
    for_each_pair(to_layout, from_layout, [&](std::int64_t j, std::int64_t i) {
      const Value taken = formula.take != 0 ? formula.take * from[i] : 0;
      const Value kept = formula.keep != 0 ? formula.keep * to[j] : 0;
      to[j] = taken + kept + added;
      added += formula.slope;
    });
  });
}

/// Stands in for an input that is not there.
View empty_view(int rank) {
  const Layout layout = Layout::dense({rank});
  return {Tensor(Shape(layout.extents.span())), layout};
}

}  // namespace

std::vector<Kernel> compile_kernels(const Device& device) {
  std::vector<Kernel> kernels;
  if (device.is_host() || device.hardware().backend == "sim") return kernels;
  for (int rank = 1; rank <= kMostAxes; ++rank)
    kernels.push_back(device.compile(source_for(rank)).kernel("work"));
  return kernels;
}

void compute(const Place& place, const View* in, const View& out, const Formula& formula) {
  static const std::array nothing{empty_view(1), empty_view(2), empty_view(3), empty_view(4),
                                  empty_view(5)};
  const View& source = in ? *in : nothing[out.layout.rank() - 1];
  source.with_handle([&](const auto& from) {
    out.with_handle([&](const auto& to) {
      if (formula.keep == 0) {
        enqueue(place, read(from), write_only(to), source, out, formula);
      } else {
        enqueue(place, read(from), read_write(to), source, out, formula);
      }
    });
  });
}

}  // namespace ferry::model
