#include "ferry/mpi/detail/host_round.h"

#include "ferry/backends/native/cpu.h"

namespace ferry::mpi::detail {
namespace {

using Axes = boost::container::small_vector<PitchedRegion::Axis, 4>;

void copy_box(const std::byte* from, std::byte* to, std::span<const PitchedRegion::Axis> axes,
              std::size_t element_size) {
  if (axes.size() <= 2) {
    const PitchedRegion::Axis planes = axes.size() == 2 ? axes.front() : PitchedRegion::Axis{};
    return native::copy_pitched(from, to, {0, 0, element_size, axes.back(), planes});
  }
  const auto [count, source_pitch, target_pitch] = axes.front();
  for (std::size_t i = 0; i < count; ++i)
    copy_box(from + i * source_pitch, to + i * target_pitch, axes.subspan(1), element_size);
}

template <class Packing, class Element>
void copy(const Packing& packing, const Access<Element>& access, std::byte* message) {
  constexpr bool kPacks = std::is_const_v<Element>;
  const std::size_t size = packing.view.dtype().size;
  Axes axes;
  for (const std::int64_t extent : packing.view.shape().extents()) {
    const std::size_t in_patch = access.stride(axes.size()) * size;
    const std::size_t in_message = packing.strides[axes.size()];
    axes.push_back({static_cast<std::size_t>(extent), kPacks ? in_patch : in_message,
                    kPacks ? in_message : in_patch});
  }
  if constexpr (kPacks) {
    copy_box(access.data(), message + packing.offset, {axes.data(), axes.size()}, size);
  } else {
    copy_box(message + packing.offset, access.data(), {axes.data(), axes.size()}, size);
  }
}

}  // namespace

HostRound::HostRound(const Plan::Round& round, PatchList patches, DType dtype) {
  std::size_t buffered = 0;
  sends_ = bind(round.sends, patches, dtype.size, buffered);
  receives_ = bind(round.receives, patches, dtype.size, buffered);
  buffer_ = ferry::AnyTensor(DType::kUInt8, {buffered}, "messages");
}

std::vector<HostRound::Message> HostRound::bind(std::span<const Plan::Message> messages,
                                                PatchList patches, std::size_t element_size,
                                                std::size_t& buffered) {
  std::vector<Message> all;
  for (const Plan::Message& planned : messages) {
    Message& message = all.emplace_back(Message{planned.peer, planned.size * element_size});
    for (const auto& [place, offset, shape, elements] : planned.packings) {
      Packing& packing =
          message.packings.emplace_back(Packing{view_of(patches, place), offset * element_size});
      std::size_t stride = shape.size() * element_size;
      for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
        const Run& run = elements[axis];
        stride /= shape[axis];
        packing.offset += run.begin * stride;
        if (run.count != 1) packing.strides.push_back(run.stride * stride);
        packing.strides.push_back(stride);
      }
    }
    if (message.packings.size() > 1 || !message.packings.front().view.is_dense())
      message.start = std::exchange(buffered, buffered + message.size);
  }
  return all;
}

void HostRound::run(Call& call) const {
  const Stream& here = call.carrier();
  Guards guards(here);
  auto* const buffer = static_cast<std::byte*>(guards.write_only(buffer_));
  Link::Buffers out, in;
  for (const auto& [peer, size, start, packings] : sends_) {
    out.push_back({peer, start ? buffer + *start : guards.read(packings.front().view), size});
    if (!start) continue;
    for (const Packing& packing : packings) copy(packing, packing.view.read(here), buffer + *start);
  }
  for (const auto& [peer, size, start, packings] : receives_)
    in.push_back({peer, start ? buffer + *start : guards.write_only(packings.front().view), size});
  call.run_now(guards, [&](Link& link, const Step& step) { link.exchange(step, out, in); });
  for (const auto& [peer, size, start, packings] : receives_) {
    if (!start) continue;
    for (const Packing& packing : packings)
      copy(packing, packing.view.write_only(here), buffer + *start);
  }
}

}  // namespace ferry::mpi::detail
