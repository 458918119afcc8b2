// Launches the kernels of sliding.cl.
#include <algorithm>

#include "ferry/ops/detail/checks.h"
#include "ferry/ops/detail/reduce.h"
#include "ferry/ops/detail/types.h"
#include "ferry/ops/gpu/fixed_launch.h"
#include "ferry/ops/gpu/source.h"
#include "ferry/ops/gpu/spelling.h"
#include "ferry/ops/images/sliding.h"

namespace ferry::ops::images {
namespace {

using gpu::text;
using std::int64_t;
using Kind = Sliding::Kind;

constexpr char kSource[] =
#include "ops/images/sliding.cl.inc"
    ;

/// A larger window is left as a loop.
constexpr int64_t kMostUnrolled = 64;

class Launcher {
 public:
  Launcher(const Stream& stream, const Sliding& op) : stream_(stream), op_(op) {}

  bool run() const {
    if ((op_.out.dtype() == DType::kFloat64 && !gpu::has_doubles(device_)) ||
        taps_ * op_.inputs * op_.outputs > std::min<int64_t>(target_.longest_walk, INT32_MAX))
      return false;
    const AnyView &first = op_.first, &second = op_.second, &out = op_.out;
    switch (op_.kind) {
      case Kind::kMaximum:
        launch("MAXIMA", first, first, out);
        break;
      case Kind::kAverage:
        launch("AVERAGE", first, first, out);
        break;
      case Kind::kMaximumGradient: {
        const AnyView places =
            new_images(taps_ <= 256 ? DType::kUInt8 : DType::kUInt32, second.shape(), op_.order);
        launch("PLACES_OF_MAXIMA", first, first, places);
        launch("MAXIMUM_GRADIENT", places, second, out);
        break;
      }
      case Kind::kAverageGradient:
        launch("AVERAGE_GRADIENT", first, first, out);
        break;
      case Kind::kThin:
        launch("THIN", first, weights(), out);
        break;
      case Kind::kDataGradient:
        launch(down_.stride == 1 && across_.stride == 1 ? "FLIPPED" : "DATA_GRADIENT", first,
               weights(), out);
        break;
      case Kind::kWeightGradient:
        weight_gradient();
        break;
    }
    return true;
  }

 private:
  /// As sliding.cl describes.
  struct Threads {
    Shape range;
    int depth;
    int64_t all_rows, height;
  };

  /// The columns of taps whose gradients one thread holds.
  int64_t columns_of_taps() const { return taps_ <= 9 ? across_.taps : 1; }

  /// Rows that overlap share their loads, if there are enough to go round.
  int depth_for(const Shape& out) const {
    return std::cmp_greater(out.size(), 4096 * target_.units) && out[2] >= 7 &&
                   taps_ <= kMostUnrolled && down_.stride <= 4
               ? 4
               : 1;
  }

  /// As `TURNED` in sliding.cl wants them.
  AnyView weights() const {
    if (op_.order == Order::kPlanes || depth_for(op_.out.shape()) == 1) return op_.second;
    return packed(op_.name, stream_, op_.second.permute({1, 0, 2, 3}), op_.second.dtype(),
                  Order::kPixels);
  }

  void weight_gradient() const {
    const AnyView& dy = op_.second;
    const int depth = depth_for(dy.shape());
    const int64_t outputs = dy.shape()[1], slices = op_.inputs * across_.taps / columns_of_taps(),
                  bands = dy.shape()[0] * gpu::blocks_for(down_.out, depth);
    // As tall as leaves the device enough threads, which also bounds the memory for the sums.
    const int64_t wanted = std::max<int64_t>(
        8 / depth, bands * outputs * across_.out * slices / (2048 * target_.units));
    const int64_t height =
        std::min(wanted, std::clamp<int64_t>(target_.longest_walk / taps_, 1, 1024));
    const int64_t parts = gpu::blocks_for(bands, height);
    const AnyView sums =
        new_images(detail::computed_for(dy.dtype()),
                   {parts * op_.inputs * taps_, outputs, 1, across_.out}, op_.order);
    launch("WEIGHT_GRADIENT", op_.first, dy, sums,
           {{parts, outputs, slices, across_.out}, depth, bands, height});
    const AnyView terms =
        sums.reshaped({parts, op_.inputs, down_.taps, across_.taps, outputs, across_.out});
    detail::reduce(op_.name, stream_, detail::Op::kSum, terms, terms.shape(),
                   op_.out.permute({1, 2, 3, 0})
                       .reshaped({1, op_.inputs, down_.taps, across_.taps, outputs, 1}));
  }

  void launch(const char* which, const AnyView& first, const AnyView& second,
              const AnyView& out) const {
    const Shape& shape = out.shape();
    const int depth = depth_for(shape);
    launch(which, first, second, out,
           {{shape[0], shape[1], gpu::blocks_for(shape[2], depth), shape[3]}, depth, shape[2], 0});
  }

  void launch(const char* which, const AnyView& first, const AnyView& second, const AnyView& out,
              const Threads& threads) const {
    const Shape& range = threads.range;
    const bool has_bias = detail::is_given(op_.bias);
    const AnyView one = in_order(first, op_.order), other = in_order(second, op_.order),
                  result = in_order(out, op_.order);
    const std::array uses{gpu::reads(one), gpu::reads(other), gpu::reads(has_bias ? op_.bias : one),
                          gpu::writes(result)};
    const auto count = static_cast<int64_t>(range.size());
    const bool is_wide =
        std::max({first.size(), second.size(), out.size(), range.size()}) > INT32_MAX;
    const int64_t blocks = gpu::blocks_for(count, threads_),
                  across = std::min<int64_t>(blocks, 1 << 22);
    gpu::launch_fixed(stream_, target_, kernel(which, is_wide, threads.depth),
                      {{across, gpu::blocks_for(blocks, across)}, threads_}, uses,
                      [&](const gpu::FixedOperands& open) {
                        const auto magic = [&](int axis) {
                          return is_wide ? 0 : static_cast<int64_t>(gpu::magic_for(range[axis]));
                        };
                        return std::array<int64_t, 20>{
                            open.origin(0),   open.origin(1),  open.origin(2),
                            open.origin(3),   count,           range[1],
                            magic(1),         range[2],        magic(2),
                            range[3],         magic(3),        down_.in,
                            across_.in,       down_.out,       across_.out,
                            down_.padding,    across_.padding, has_bias || op_.count_padding,
                            threads.all_rows, threads.height};
                      });
  }

  Kernel kernel(const char* which, bool is_wide, int depth) const {
    const std::array<int, 12> form{depth,
                                   gpu::key_of(op_.out.dtype()),
                                   is_wide,
                                   op_.order == Order::kPixels,
                                   static_cast<int>(op_.inputs),
                                   static_cast<int>(op_.outputs),
                                   down_.taps,
                                   down_.stride,
                                   down_.dilation,
                                   across_.taps,
                                   across_.stride,
                                   across_.dilation};
    const std::string key =
        text("ferry::ops slide ", which,
             std::string_view(reinterpret_cast<const char*>(form.data()), sizeof form));
    return device_.cached_kernel(key, [&] {
      const detail::Stored stored = detail::stored_of(op_.name, op_.out.dtype());
      const auto axis = [](int number, const WindowSlide& along) {
        return text("\n#define TAPS_", number, " ", along.taps, "\n#define STRIDE_", number, " ",
                    along.stride, "\n#define DILATION_", number, " ", along.dilation);
      };
      const std::string source = text(
          target_.prelude(), "typedef ", gpu::name_of(type_of(stored)), " T;\ntypedef ",
          gpu::name_of(stored), " S;\ntypedef ", is_wide ? "ulong" : "uint", " Index;\ntypedef ",
          taps_ <= 256 ? "uchar" : "uint", " Tap;\n#define WIDEN(x) ", gpu::widened(stored, "x"),
          "\n#define NARROW(x) ", gpu::narrowed(stored, "x"), "\n#define BY_PIXELS ",
          int{op_.order == Order::kPixels}, "\n#define INPUTS ", op_.inputs, "\n#define OUTPUTS ",
          op_.outputs, axis(0, down_), axis(1, across_), "\n#define COLUMNS ", columns_of_taps(),
          "\n#define DEPTH ", depth, "\n#define THREADS ", threads_, "\n#define EACH_TAP ",
          taps_ <= kMostUnrolled ? "UNROLL" : "", "\n#define EACH_COLUMN ",
          taps_ * depth <= kMostUnrolled ? "UNROLL" : "_Pragma(\"unroll 1\")", "\n#define ", which,
          "\n", kSource);
      return device_.compile(source, target_.options()).kernel("slide");
    });
  }

  const Stream& stream_;
  const Sliding& op_;
  const WindowSlide &down_ = op_.windows.down, &across_ = op_.windows.across;
  Device device_ = stream_.device();
  gpu::Target target_ = gpu::Target::of(device_);
  int64_t taps_ = int64_t{down_.taps} * across_.taps;
  int64_t threads_ = std::min<int64_t>(target_.is_serial ? 64 : 256, target_.most_threads);
};

}  // namespace

bool slide_on_gpu(const Stream& stream, const Sliding& op) { return Launcher(stream, op).run(); }

}  // namespace ferry::ops::images
