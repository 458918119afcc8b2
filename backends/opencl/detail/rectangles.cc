#include "ferry/backends/opencl/detail/rectangles.h"

#include <array>

#include "ferry/backends/native/detail/box_shapes.h"

namespace ferry::opencl::detail {
namespace {

using ferry::detail::for_each_layer;
using ferry::detail::has_stacked_planes;
using ferry::detail::part_of;
using ferry::detail::simplified;
using ferry::native::FlatBox;

using Triple = std::array<std::size_t, 3>;
constexpr Triple kStart{};

/// An offset as a byte, a row and a plane. A pitch of zero means that the axis is unused.
Triple origin(std::size_t offset, std::size_t row_pitch, std::size_t plane_pitch) {
  const std::size_t plane = plane_pitch == 0 ? 0 : offset / plane_pitch;
  offset -= plane * plane_pitch;
  return {offset % row_pitch, offset / row_pitch, plane};
}

Triple source_origin(const PitchedRegion& box) {
  return origin(box.source_offset, box.rows.source_pitch, box.planes.source_pitch);
}

Triple target_origin(const PitchedRegion& box) {
  return origin(box.target_offset, box.rows.target_pitch, box.planes.target_pitch);
}

Triple extent(const PitchedRegion& box) { return {box.width, box.rows.count, box.planes.count}; }

// Each of these enqueues one command for a simplified box, and returns OpenCL's status.

int enqueue(const FlatBox& from, const Memory& to, const PitchedRegion& box,
            _cl_command_queue* queue) {
  const std::byte* const host = from.data() + box.source_offset;
  if (box.rows.count == 1) {
    return cl().clEnqueueWriteBuffer(queue, to.native(), 0, box.target_offset, box.width, host, 0,
                                     nullptr, nullptr);
  }
  return cl().clEnqueueWriteBufferRect(queue, to.native(), 0, target_origin(box).data(),
                                       kStart.data(), extent(box).data(), box.rows.target_pitch,
                                       box.planes.target_pitch, box.rows.source_pitch,
                                       box.planes.source_pitch, host, 0, nullptr, nullptr);
}

int enqueue(const Memory& from, const FlatBox& to, const PitchedRegion& box,
            _cl_command_queue* queue) {
  std::byte* const host = to.data() + box.target_offset;
  if (box.rows.count == 1) {
    return cl().clEnqueueReadBuffer(queue, from.native(), 0, box.source_offset, box.width, host, 0,
                                    nullptr, nullptr);
  }
  return cl().clEnqueueReadBufferRect(queue, from.native(), 0, source_origin(box).data(),
                                      kStart.data(), extent(box).data(), box.rows.source_pitch,
                                      box.planes.source_pitch, box.rows.target_pitch,
                                      box.planes.target_pitch, host, 0, nullptr, nullptr);
}

int enqueue(const Memory& from, const Memory& to, const PitchedRegion& box,
            _cl_command_queue* queue) {
  if (box.rows.count == 1) {
    return cl().clEnqueueCopyBuffer(queue, from.native(), to.native(), box.source_offset,
                                    box.target_offset, box.width, 0, nullptr, nullptr);
  }
  return cl().clEnqueueCopyBufferRect(
      queue, from.native(), to.native(), source_origin(box).data(), target_origin(box).data(),
      extent(box).data(), box.rows.source_pitch, box.planes.source_pitch, box.rows.target_pitch,
      box.planes.target_pitch, 0, nullptr, nullptr);
}

template <class Source, class Target>
void copy_box(const Source& from, const Target& to, const PitchedRegion& box,
              _cl_command_queue* queue) {
  if (box.rows.count == 1) return check(enqueue(from, to, box, queue), "an OpenCL copy");
  const auto copy_part = [&](const PitchedRegion& part) {
    copy_box(from, to, simplified(part), queue);
  };
  if (!has_stacked_planes(box)) return for_each_layer(box, copy_part);

  // Some drivers count the gap after the last row or plane as part of the box. If that gap would
  // run past the end of the memory, the last row or plane gets a command of its own.
  const auto outer = box.planes.count > 1 ? &PitchedRegion::planes : &PitchedRegion::rows;
  const auto [count, source_pitch, target_pitch] = box.*outer;
  if (count * source_pitch > from.size() - box.source_offset ||
      count * target_pitch > to.size() - box.target_offset) {
    copy_part(part_of(box, outer, 0, count - 1));
    return copy_part(part_of(box, outer, count - 1, count));
  }

  // A driver may refuse a valid box, for example one with two different pitches in one buffer.
  const int status = enqueue(from, to, box, queue);
  if (status == kInvalidValue || status == kCopyOverlap) return for_each_layer(box, copy_part);
  check(status, "an OpenCL copy of a rectangle");
}

template <class Source, class Target>
void copy_each(const Source& from, const Target& to, std::span<const PitchedRegion> boxes,
               _cl_command_queue* queue) {
  check_pitched(boxes, from.size(), to.size());
  for (const PitchedRegion& box : boxes) copy_box(from, to, simplified(box), queue);
}

}  // namespace

void copy_boxes(const FlatBox& source, const Memory& target, std::span<const PitchedRegion> boxes,
                _cl_command_queue* queue) {
  copy_each(source, target, boxes, queue);
}

void copy_boxes(const Memory& source, const FlatBox& target, std::span<const PitchedRegion> boxes,
                _cl_command_queue* queue) {
  copy_each(source, target, boxes, queue);
}

void copy_boxes(const Memory& source, const Memory& target, std::span<const PitchedRegion> boxes,
                _cl_command_queue* queue) {
  copy_each(source, target, boxes, queue);
}

}  // namespace ferry::opencl::detail
