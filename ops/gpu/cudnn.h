// Calling cuDNN.
#pragma once

#include <memory>
#include <span>

#include "ferry/backends/cuda/detail/cuda_stream.h"
#include "ferry/ferry.h"
#include "ferry/framework/capturing.h"
#include "ferry/ops/gpu/cudnn_abi.h"

namespace ferry::ops::gpu {

/// Whether the stream is CUDA's, and the library is there.
bool has_cudnn(const Stream& stream);

namespace cudnn {

struct Library {
  static const Library& get();

#define FERRY_BIND(name, ...)            \
  std::add_pointer_t<__VA_ARGS__> name = \
      reinterpret_cast<std::add_pointer_t<__VA_ARGS__>>(cuda::Cudnn::symbol(#name));
  FERRY_CUDNN_FUNCTIONS(FERRY_BIND)
#undef FERRY_BIND
};

/// Ferry has checked the arguments, so one that cuDNN calls bad is `kUnsupported` too.
void check(int status, const char* call);
#define FERRY_CUDNN(name, ...) \
  ferry::ops::gpu::cudnn::check(ferry::ops::gpu::cudnn::Library::get().name(__VA_ARGS__), #name)

using Owned = std::unique_ptr<void, Destroy*>;

int type_of(DType dtype);

/// The stream's handle, with its context current. Open the operands first.
class Session {
 public:
  explicit Session(const Stream& stream)
      : submission_(stream), cudnn_(stream), current_(cuda::Context(stream.device())) {}
  /// Makes the stream's handle. That may wait for the whole card, so call this before opening any
  /// operand.
  static void prepare(const Stream& stream) {
    ferry::detail::prepare_streams(stream, [](const Stream& on) { const cuda::Cudnn made(on); });
  }

  void* handle() const noexcept { return cudnn_.native(); }

 private:
  cuda::detail::Submission submission_;
  cuda::Cudnn cudnn_;
  cuda::RelaxedContextGuard current_;
};

/// A descriptor of cuDNN's graph API: set its attributes, finish it, and then use it.
class Description {
 public:
  explicit Description(int kind);

  void* native() const noexcept { return owned_.get(); }

  template <class T>
  Description&& set_all(int attribute, int type, std::span<const T> values) && {
    FERRY_CUDNN(cudnnBackendSetAttribute, native(), attribute, type, std::ssize(values),
                static_cast<const void*>(values.data()));
    return std::move(*this);
  }
  template <class T>
  Description&& set(int attribute, int type, const T& value) && {
    return std::move(*this).set_all(attribute, type, std::span(&value, 1));
  }
  Description&& set(int attribute, std::initializer_list<std::int64_t> values) && {
    return std::move(*this).set_all(attribute, kOfInt64, std::span(values));
  }
  Description&& set(int attribute, const Description& other) && {
    return std::move(*this).set(attribute, kOfDescription, other.native());
  }
  Description finish() &&;

  /// Fills the start of `values`, and returns that.
  template <class T>
  std::span<T> get(int attribute, int type, std::span<T> values) const {
    std::int64_t count = 0;
    FERRY_CUDNN(cudnnBackendGetAttribute, native(), attribute, type, std::ssize(values), &count,
                static_cast<void*>(values.data()));
    return values.first(std::min<std::size_t>(count, values.size()));
  }
  std::int64_t number(int attribute) const {
    std::int64_t value = 0;
    get(attribute, kOfInt64, std::span(&value, 1));
    return value;
  }

 private:
  Owned owned_;
};

}  // namespace cudnn
}  // namespace ferry::ops::gpu
