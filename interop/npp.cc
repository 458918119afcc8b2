#include "ferry/interop/npp.h"

#include <algorithm>
#include <climits>
#include <limits>

#include "ferry/backends/cuda/detail/cuda_stream.h"
#include "ferry/ferry.h"
#include "ferry/framework/capturing.h"
#include "ferry/interop/detail/npp_abi.h"

namespace ferry::npp {
namespace {

using detail::Rect;
using detail::Size;

// NPP does not check these limits. Its kernels take eight rows of the target to a block, or two in
// a batch, and a grid has at most 65,535 rows of blocks: beyond that, nothing is written.
constexpr int kMostRows = 65'535 * 8;
constexpr int kMostRowsInABatch = 65'535 * 2;
// NPP computes positions as floats, which have no fraction beyond 2^23, and skip whole pixels
// beyond 2^24.
constexpr int kLongestResized = 1 << 23;
constexpr int kLongestRemapped = 1 << 24;

[[noreturn]] void refuse(ErrorCode code, const std::string& why) {
  throw Error(code, "NPP: " + why);
}

struct Image {
  /// The image's axes begin at `first`.
  explicit Image(const AnyTensor& tensor, std::size_t first = 0) : dtype(tensor.dtype()) {
    if (dtype != DType::kUInt8 && dtype != DType::kUInt16 && dtype != DType::kFloat32) {
      refuse(ErrorCode::kInvalidArgument, "images cannot be of " + to_string(dtype));
    }
    const Shape& shape = tensor.shape();
    const std::int64_t depth = shape.rank() == first + 3 ? shape[first + 2] : 1;
    if (shape.rank() < first + 2 || shape.rank() > first + 3 || depth == 2 || depth > 4 ||
        depth * shape[first] * shape[first + 1] == 0 || shape[first] > INT_MAX ||
        shape[first + 1] > INT_MAX / depth / static_cast<std::int64_t>(dtype.size)) {
      refuse(ErrorCode::kInvalidShape,
             to_string(shape) + " is not " + (first != 0 ? "a batch of images" : "an image") +
                 " with pixels, 1, 3 or 4 channels, and rows under 2 GiB");
    }
    size = {static_cast<int>(shape[first + 1]), static_cast<int>(shape[first])};
    channels = static_cast<int>(depth);
  }

  int step() const { return size.width * channels * static_cast<int>(dtype.size); }
  Rect whole() const { return {0, 0, size.width, size.height}; }
  /// Such as "nppiResize_8u_C3R".
  std::string function(const char* operation) const {
    const char* type = dtype.size == 1 ? "8u" : dtype.size == 2 ? "16u" : "32f";
    return std::string("nppi") + operation + "_" + type + "_C" + std::to_string(channels) + "R";
  }

  DType dtype;
  Size size{};
  int channels = 0;
};

void require_rows(const Image& target, int most) {
  if (target.size.height <= most) return;
  refuse(ErrorCode::kInvalidShape, "the target has " + std::to_string(target.size.height) +
                                       " rows, and NPP can write only " + std::to_string(most));
}

/// `part` is the part of an image in which NPP works out positions.
void require_reach(const Rect& part, int most) {
  const int farthest = std::max(part.x + part.width, part.y + part.height);
  if (farthest <= most) return;
  refuse(ErrorCode::kInvalidShape, "an image extends to pixel " + std::to_string(farthest) +
                                       ", and NPP's positions are right only up to " +
                                       std::to_string(most));
}

/// NPP also refuses a source of one row or column, but only after the target has been opened for
/// writing, and with only a status number.
void require_two_by_two(const Image& source) {
  if (source.size.width > 1 && source.size.height > 1) return;
  refuse(ErrorCode::kInvalidShape, "the source needs at least two rows and two columns");
}

void require_apart(const AnyTensor& input, const AnyTensor& target) {
  if (input.overlaps(target)) refuse(ErrorCode::kInvalidArgument, "the target overlaps an input");
}

Image source_for(const AnyTensor& source, const AnyTensor& target, const Image& to) {
  const Image from(source);
  if (from.dtype != to.dtype || from.channels != to.channels) {
    refuse(from.dtype != to.dtype ? ErrorCode::kInvalidArgument : ErrorCode::kInvalidShape,
           "the source, " + to_string(from.dtype) + " " + to_string(source.shape()) +
               ", and the target, " + to_string(to.dtype) + " " + to_string(target.shape()) +
               ", differ in type or channels");
  }
  require_apart(source, target);
  return from;
}

int mode(Interpolation interpolation) {
  return detail::kInterpolations[static_cast<int>(interpolation)];
}

/// One of NPP's functions. Construct it before acquiring any tensor, so that a missing function
/// leaves the target as it was.
template <class Signature>
class Function {
 public:
  Function(const Stream& stream, const std::string& name)
      : npp_(stream),
        name_(name + "_Ctx"),
        function_(reinterpret_cast<Signature*>(cuda::Npp::symbol(name_.c_str()))) {}

  template <class... Arguments>
  void operator()(Arguments... arguments) const {
    const cuda::detail::Submission submission(npp_.stream());
    const cuda::RelaxedContextGuard current(cuda::Context(npp_.stream().device()));
    cuda::Npp::check(function_(arguments..., npp_.native<detail::Context>()), name_.c_str());
  }

 private:
  cuda::Npp npp_;
  std::string name_;
  Signature* function_;
};

template <class T>
void add_border_of(const Stream& stream, const AnyTensor& source, const AnyTensor& target, int top,
                   int left, const std::array<double, 4>& colour) {
  const Image from(source);
  const Image to(target);
  std::array<T, 4> values{};
  for (int i = 0; i < to.channels; ++i) {
    if (std::is_integral_v<T> && !(colour[i] >= 0 && colour[i] <= std::numeric_limits<T>::max())) {
      refuse(ErrorCode::kInvalidArgument,
             std::to_string(colour[i]) + " is out of range for " + to_string(to.dtype));
    }
    values[i] = static_cast<T>(colour[i]);
  }
  const auto run = [&]<class Colour>(Colour value) {
    const Function<detail::Border<void, Colour>> border(stream, to.function("CopyConstBorder"));
    const auto [in, out] = acquire(stream, read(source), write_only(target));
    border(in.data(), from.step(), from.size, out.data(), to.step(), to.size, top, left, value);
  };
  to.channels == 1 ? run(values[0]) : run(std::as_const(values).data());
}

}  // namespace

void resize(const Stream& stream, const AnyTensor& source, const AnyTensor& target,
            Interpolation interpolation) {
  const Image to(target);
  const Image from = source_for(source, target, to);
  require_rows(to, kMostRows);
  for (const Image& image : {from, to}) require_reach(image.whole(), kLongestResized);
  require_two_by_two(from);
  const Function<detail::Resize<void>> run(stream, to.function("Resize"));
  const auto [in, out] = acquire(stream, read(source), write_only(target));
  run(in.data(), from.step(), from.size, from.whole(), out.data(), to.step(), to.size, to.whole(),
      mode(interpolation));
}

void resize_crops(const Stream& stream, std::span<const Crop> crops, const AnyTensor& batch,
                  Interpolation interpolation) {
  const Image to(batch, 1);
  const std::size_t count = crops.size();
  if (to.dtype == DType::kUInt16) refuse(ErrorCode::kInvalidArgument, "batches cannot be uint16");
  if (batch.shape()[0] != std::ssize(crops)) {
    refuse(ErrorCode::kInvalidShape, "the batch " + to_string(batch.shape()) + " is not for " +
                                         std::to_string(count) + " crops");
  }
  std::vector<AnyRequest> requests;
  for (const Crop& crop : crops) {
    const Size size = source_for(crop.image, batch, to).size;
    if (crop.x < 0 || crop.y < 0 || crop.width < 1 || crop.height < 1 ||
        crop.width > size.width - crop.x || crop.height > size.height - crop.y) {
      refuse(ErrorCode::kInvalidShape, "crop " + std::to_string(requests.size()) +
                                           " is empty or not within " +
                                           to_string(crop.image.shape()));
    }
    require_reach({crop.x, crop.y, crop.width, crop.height}, kLongestResized);
    requests.emplace_back(read(crop.image));
  }
  if (count == 0) return;
  require_rows(to, kMostRowsInABatch);
  require_reach(to.whole(), kLongestResized);
  requests.emplace_back(write_only(batch));

  const Function<detail::ResizeBatch> run(stream, to.function("ResizeBatch") + "_Advanced");
  const std::size_t slots = std::max<std::size_t>(count, 2);  // NPP refuses a batch of one.
  const SharedTensor<detail::Descriptor> images({2 * slots}, "NPP's images");
  const SharedTensor<detail::Regions> regions({slots}, "NPP's regions");
  // Allocate both tables now, because running out of memory once `batch` is open for writing would
  // lose its contents. Skip that during a graph capture: a failed capture changes nothing, and the
  // host may not touch a tensor that the capture has written.
  for (const Stream& side : {stream, Stream(host())}) {
    if (ferry::detail::is_captured(stream)) break;
    static_cast<void>(acquire(side, write_only(images), write_only(regions)));
  }
  const auto accesses = acquire_all(stream, requests);
  {
    const auto [image, region] = acquire(host(), write_only(images), write_only(regions));
    for (std::size_t slot = 0; slot < slots; ++slot) {
      const std::size_t i = slot % count;
      const Crop& crop = crops[i];
      const Image from(crop.image);
      image.data()[slot] = {accesses[i].data(), from.step(), from.size};
      image.data()[slots + slot] = {accesses.back().data() + i * (batch.size_bytes() / count),
                                    to.step(), to.size};
      region.data()[slot] = {{crop.x, crop.y, crop.width, crop.height}, to.whole()};
    }
  }
  const auto [image, region] = acquire(stream, read_write(images), read_write(regions));
  run(to.size.width, to.size.height, image.data(), image.data() + slots, region.data(),
      static_cast<unsigned>(slots), mode(interpolation));
}

void remap(const Stream& stream, const AnyTensor& source, const SharedTensor<float>& x,
           const SharedTensor<float>& y, const AnyTensor& target, Interpolation interpolation) {
  const Image to(target);
  const Image from = source_for(source, target, to);
  for (const SharedTensor<float>* map : {&x, &y}) {
    require_apart(*map, target);
    if (map->shape() == Shape{to.size.height, to.size.width}) continue;
    refuse(ErrorCode::kInvalidShape, "the map " + to_string(map->shape()) +
                                         " does not fit the target " + to_string(target.shape()));
  }
  require_rows(to, kMostRows);
  require_reach(from.whole(), kLongestRemapped);
  require_two_by_two(from);
  const int map_step = Image(x).step();
  const Function<detail::Fill> fill(stream, "nppiSet_8u_C1R");
  const Function<detail::Remap<void>> run(stream, to.function("Remap"));
  const auto [in, xs, ys, out] =
      acquire(stream, read(source), read(x), read(y), write_only(target));
  // NPP skips the pixels that map to outside the source.
  fill(0, reinterpret_cast<std::uint8_t*>(out.data()), to.step(), Size{to.step(), to.size.height});
  run(in.data(), from.size, from.step(), from.whole(), xs.data(), map_step, ys.data(), map_step,
      out.data(), to.step(), to.size, mode(interpolation));
}

void add_border(const Stream& stream, const AnyTensor& source, const AnyTensor& target, int top,
                int left, const std::array<double, 4>& colour) {
  const Image to(target);
  const Image from = source_for(source, target, to);
  if (top < 0 || left < 0 || top > to.size.height - from.size.height ||
      left > to.size.width - from.size.width) {
    refuse(ErrorCode::kInvalidShape, to_string(source.shape()) + " at (" + std::to_string(top) +
                                         ", " + std::to_string(left) + ") is not within " +
                                         to_string(target.shape()));
  }
  require_rows(to, kMostRows);
  const auto typed = to.dtype == DType::kUInt8    ? add_border_of<std::uint8_t>
                     : to.dtype == DType::kUInt16 ? add_border_of<std::uint16_t>
                                                  : add_border_of<float>;
  typed(stream, source, target, top, left, colour);
}

}  // namespace ferry::npp
