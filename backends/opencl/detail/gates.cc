#include "ferry/backends/opencl/detail/gates.h"

#include <algorithm>
#include <list>
#include <mutex>
#include <variant>

namespace ferry::opencl::detail {
namespace {

// Each postponed object uses up a share of the limit, which is 1 in total. A queue may own a
// thread, so it counts for more than a small buffer.
constexpr double kLeastShareOfBuffer = 1.0 / 4096;
constexpr double kShareOfOthers = 1.0 / 256;

struct Object {
  void release() const noexcept {
    if (const auto* buffer = std::get_if<Buffer>(&handle)) cl().clReleaseMemObject(buffer->handle);
    if (const auto* queue = std::get_if<_cl_command_queue*>(&handle))
      cl().clReleaseCommandQueue(*queue);
    if (const auto* kernel = std::get_if<_cl_kernel*>(&handle)) cl().clReleaseKernel(*kernel);
    if (const auto* program = std::get_if<_cl_program*>(&handle)) cl().clReleaseProgram(*program);
  }

  std::variant<Buffer, _cl_command_queue*, _cl_kernel*, _cl_program*> handle;
  double share = kShareOfOthers;
};

class Gates {
 public:
  void close() {
    const std::lock_guard lock(mutex_);
    ++closed_;
  }

  void open() noexcept {
    std::list<Object> gone;  // Their pages may have the user's deleter, so they outlast the lock.
    const std::lock_guard lock(mutex_);
    if (--closed_ != 0) return;
    gone.swap(kept_);
    used_ = 0;
    for (const Object& object : gone) object.release();
  }

  void release(const Object& object) noexcept {
    std::unique_lock lock(mutex_);
    if (closed_ == 0) return object.release();  // Under the lock, so that no gate closes meanwhile.
    if (keep(object)) return;
    lock.unlock();
    object.release();
  }

  /// The first buffer kept for `context` that has this size, or any size if `bytes` is zero.
  _cl_mem* take(const _cl_context* context, std::size_t bytes) {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find_if(kept_, [&](const Object& object) {
      const auto* buffer = std::get_if<Buffer>(&object.handle);
      return buffer && buffer->reusable_in == context && (bytes == 0 || buffer->bytes == bytes);
    });
    if (found == kept_.end()) return nullptr;
    _cl_mem* const handle = std::get<Buffer>(found->handle).handle;
    used_ -= found->share;
    kept_.erase(found);
    return handle;
  }

 private:
  bool keep(const Object& object) noexcept {
    if (used_ + object.share > 1) return false;
    try {
      kept_.push_back(object);
    } catch (const std::bad_alloc&) {
      return false;
    }
    used_ += object.share;
    return true;
  }

  std::mutex mutex_;
  std::size_t closed_ = 0;
  std::list<Object> kept_;
  double used_ = 0;  // The sum of their shares.
};

// Never destroyed: tensors and streams may outlive main.
Gates& gates() {
  static Gates& instance = *new Gates;
  return instance;
}

int release(const Object& object) noexcept {
  if (!is_forked_child()) gates().release(object);
  return 0;
}

}  // namespace

std::shared_ptr<_cl_event> new_gate(_cl_context* context) {
  _cl_event* const event = create("clCreateUserEvent", cl().clCreateUserEvent, context);
  gates().close();
  return {event, [](_cl_event* gate) {
            if (is_forked_child()) return;
            cl().clSetUserEventStatus(gate, kComplete);
            cl().clReleaseEvent(gate);
            gates().open();
          }};
}

int release_event(_cl_event* event) noexcept {
  return is_forked_child() ? 0 : cl().clReleaseEvent(event);
}

int release_queue(_cl_command_queue* queue) noexcept {
  // Releasing a queue also starts its work, and that must not be put off.
  if (!is_forked_child()) cl().clFlush(queue);
  return release({queue});
}

int release_kernel(_cl_kernel* kernel) noexcept { return release({kernel}); }

int release_program(_cl_program* program) noexcept { return release({program}); }

void release_buffer(Buffer buffer, std::uint64_t device_bytes) noexcept {
  const double share = 4.0 * buffer.bytes / device_bytes;
  release({std::move(buffer), std::max(share, kLeastShareOfBuffer)});
}

_cl_mem* reuse_buffer(const _cl_context* context, std::size_t bytes) {
  refuse_forked_child();
  return gates().take(context, bytes);
}

bool release_kept_buffers(const _cl_context* context) {
  bool any = false;
  while (_cl_mem* const buffer = gates().take(context, 0)) {
    cl().clReleaseMemObject(buffer);
    any = true;
  }
  return any;
}

}  // namespace ferry::opencl::detail
