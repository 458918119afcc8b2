#include <optional>

#include "benchmarks/data.h"
#include "benchmarks/link.h"
#include "benchmarks/rows.h"

namespace compare {
namespace {

namespace cuda = ferry::cuda::detail;

constexpr std::size_t kSide = 8192;
constexpr std::size_t kStrip = 1024;
constexpr std::size_t kMiddle = (kSide - kStrip) / 2;
constexpr std::size_t kEdge = 512;
constexpr std::size_t kFace = kEdge / 2;
constexpr std::size_t kLargest = kEdge * kEdge * kEdge;

/// `height` rows of `width` floats that start `pitch` apart, with the first at `first`.
struct Rows {
  std::size_t first;
  std::size_t width;
  std::size_t height;
  std::size_t pitch;
};

struct Box {
  std::string name;
  ferry::Shape shape;
  std::vector<ferry::Interval> intervals;
  Rows rows;  // The same elements, with axes merged so that one 2-D copy takes them all.
};

std::vector<Box> boxes() {
  const ferry::Shape square{kSide, kSide};
  const ferry::Shape cube{kEdge, kEdge, kEdge};
  const ferry::Interval side{0, kSide};
  const ferry::Interval middle{kMiddle, kMiddle + kStrip};
  const ferry::Interval edge{0, kEdge};
  const ferry::Interval face{kFace, kFace + 1};
  constexpr std::size_t kPlane = kEdge * kEdge;
  return {{"column", square, {side, {kMiddle, kMiddle + 1}}, {kMiddle, 1, kSide, kSide}},
          {"strip", square, {side, middle}, {kMiddle, kStrip, kSide, kSide}},
          {"tile", square, {middle, middle}, {kMiddle * kSide + kMiddle, kStrip, kStrip, kSide}},
          {"face0", cube, {face, edge, edge}, {kFace * kPlane, kPlane, 1, kPlane}},
          {"face1", cube, {edge, face, edge}, {kFace * kEdge, kEdge, kEdge, kPlane}},
          {"face2", cube, {edge, edge, face}, {kFace, 1, kPlane, kEdge}}};
}

/// The baseline holds the whole array on both sides, pinned on the host.
class BareArray {
 public:
  explicit BareArray(Link& link)
      : link_(link),
        host_(link.bare.pinned_floats(kLargest)),
        device_(link.bare.memory(kLargest * sizeof(float))) {
    link.bare_up(device_, host_, kLargest * sizeof(float));
  }

  double copy(const Rows& rows, bool up) const {
    float* const host = host_ + rows.first;
    const Address device = device_ + rows.first * sizeof(float);
    const std::size_t width = rows.width * sizeof(float);
    const std::size_t pitch = rows.pitch * sizeof(float);
    if (rows.height == 1)
      return up ? link_.bare_up(device, host, width) : link_.bare_down(device, host, width);

    const cuda::PitchedSide here{.memory_type = cuda::kMemoryHost, .host = host, .pitch = pitch};
    const cuda::PitchedSide there{
        .memory_type = cuda::kMemoryDevice, .device = device, .pitch = pitch};
    const cuda::PitchedCopy copy{up ? here : there, up ? there : here, width, rows.height};
    return time_each(1, [&] {
      ok(link_.bare->cuMemcpy2DAsync(&copy, link_.bare_stream));
      ok(link_.bare->cuStreamSynchronize(link_.bare_stream));
    });
  }

 private:
  const Link& link_;
  float* const host_;
  const Address device_;
};

}  // namespace

void box_rows(Table& table, const ferry::Device& device) {
  std::optional<Link> link;
  std::optional<BareArray> bare;
  for (const Box& box : boxes()) {
    for (const bool up : {true, false}) {
      const std::string name = "box/" + box.name + (up ? "_up" : "_down");
      if (!on_cuda(table, name, device)) continue;
      if (!bare) bare.emplace(link.emplace(device));
      // Each row has a new tensor, of which only the box ever travels.
      const ferry::TensorView<float> view = random_tensor(box.shape).block(box.intervals);
      view.read(link->stream).release();
      const char* const baseline = box.rows.height == 1 ? "pinned copy" : "pinned cuMemcpy2DAsync";
      table.measure(
          {name, baseline, Target::at_most(1.15), 41},
          [&] { return up ? link->up(view) : link->down(view); },
          [&] { return bare->copy(box.rows, up); });
    }
  }
}

}  // namespace compare
