// Repeating the launches of an earlier call that had the same form.
//
// To type a formula, lay out its operands and choose its kernels takes longer than a launch. None
// of that depends on which tensors are used, so each thread remembers the outcome.
#pragma once

#include <bit>
#include <cstring>
#include <functional>
#include <initializer_list>
#include <string_view>

#include "ferry/ops/detail/layout.h"

namespace ferry::ops::gpu {

class Recording;
struct Variant;

/// One call of an operation on any device. Only those on CUDA and OpenCL are repeated.
class Call {
 public:
  /// `views` has the inputs, where null is passed over, and then from `first_output` the outputs.
  /// `numbers` are those of the call's only job, and may differ when it is repeated. All arguments
  /// must outlive this.
  Call(const Stream& stream, const Device& device, std::span<const AnyView* const> views,
       std::size_t first_output, std::span<const detail::Number> numbers = {});

  /// The form is the device, the views' types and shapes, and which of them are the same elements.
  /// Add whatever else the launches depend on.
  void add_to_form(std::string_view bytes) {
    can_repeat_ &= bytes.size() <= sizeof form_ - size_;
    if (!can_repeat_) return;
    std::memcpy(form_ + size_, bytes.data(), bytes.size());
    size_ += bytes.size();
  }
  void add_to_form(std::int64_t number) {
    add_to_form({reinterpret_cast<const char*>(&number), sizeof number});
  }
  void add_to_form(const Shape& shape) {
    add_to_form(static_cast<std::int64_t>(shape.rank()));
    for (const std::int64_t extent : shape.extents()) add_to_form(extent);
  }

  /// Returns false, having changed nothing, if no earlier call's launches suit this one.
  bool repeat() const;
  /// Runs `work`, which may enqueue jobs and nothing else, and remembers their launches.
  void record(const std::function<void()>& work) const;

 private:
  friend class Recording;

  const Stream& stream_;
  const Device& device_;
  std::span<const AnyView* const> views_;
  std::span<const detail::Number> numbers_;
  bool can_repeat_;
  std::size_t size_ = 0;
  char form_[1536];
};

/// For an operation that consists of jobs, which depend only on the form of the views and on
/// `option`. The last `outputs` of the views are written.
template <class Work>
void repeat_or_run(const char* operation, const Stream& stream,
                   std::initializer_list<const AnyView*> views, std::size_t outputs, double option,
                   const Work& work) {
  const Device device = stream.device();
  Call call(stream, device, views, views.size() - outputs);
  call.add_to_form(std::bit_cast<std::int64_t>(option));
  call.add_to_form(operation);
  if (!call.repeat()) call.record(std::cref(work));
}

/// Tells the call that this thread is recording, if any, of a launch. `values` are those of
/// `for_each_argument`, and `partials` is null unless the kernel takes them.
void note_launch(const detail::Task& task, const detail::OpenTask& open, const AnyTensor* partials,
                 const Variant& variant, const Kernel& kernel, const Dim3& grid,
                 std::span<const std::uint64_t> values);

/// Tells it of any other work, such as a copy. The call is then not remembered.
void note_other_work() noexcept;

}  // namespace ferry::ops::gpu
