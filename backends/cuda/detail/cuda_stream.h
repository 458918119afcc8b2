// A `CUstream` as a Ferry stream.
#pragma once

#include <memory>

#include "ferry/backends/cuda/detail/context_state.h"
#include "ferry/backends/cuda/detail/cuda_graph.h"
#include "ferry/framework/extensions.h"

namespace ferry::cuda::detail {

/// Held while work is enqueued on a stream, so that it cannot end up in another thread's graph.
class Submission {
 public:
  explicit Submission(const CudaStream& stream);
  explicit Submission(const Stream& stream);
  ~Submission();
  Submission(const Submission&) = delete;
  Submission& operator=(const Submission&) = delete;

  CUstream_st* handle() const noexcept;
  /// Whether this thread is capturing the stream.
  bool is_captured() const noexcept { return !has_entered_; }

 private:
  const CudaStream& stream_;
  const bool has_entered_;
};

class CudaStream final : public IStream, public IGates, public IStreamCheck, public ITiming {
 public:
  enum class Origin { kFerrys, kPool, kCallers };

  /// A stream that does not order itself against the null stream.
  static std::unique_ptr<CudaStream> create(std::shared_ptr<ContextState> context, int priority);
  static std::unique_ptr<CudaStream> from_pool(std::shared_ptr<ContextState> context);

  CudaStream(std::shared_ptr<ContextState> context, CUstream_st* handle, Origin origin)
      : context_(std::move(context)), handle_(handle), origin_(origin) {}
  ~CudaStream() override;

  /// Throws `kInvalidArgument` if `stream` is another backend's.
  static CudaStream& of(const Stream& stream);

  CUstream_st* handle() const noexcept { return handle_; }
  ContextState& context() const noexcept { return *context_; }
  const std::shared_ptr<ContextState>& shared_context() const noexcept { return context_; }
  /// Makes a caller's stream Ferry's to destroy.
  void own() noexcept { owned_ = true; }
  /// The handle, for giving to the user. From then on, `check_usable` looks for the user's own
  /// captures.
  CUstream_st* expose() noexcept {
    if (!exposed_.load(std::memory_order_relaxed)) exposed_ = true;
    return handle_;
  }

  /// Runs `call(driver)`, which enqueues on this stream. Making the context current takes a
  /// contended lock in the driver, so that is skipped from driver 13.0, which is observed to use
  /// the stream's own context anyway.
  template <class Call>
  Result submit(Call call) const {
    const Submission submission(*this);
    const Driver& api = driver();
    if (handle_ && api.version >= 13000) {
      // Checking for a reset first would add 2% to each launch, so check only after a failure.
      const Result result = call(api);
      if (result != kSuccess) context_->check_not_reset();
      if (result != kInvalidContext && result != kInvalidHandle) return result;
    }
    const Current current(*context_);
    return call(api);
  }

  std::shared_ptr<IEvent> record() override;
  bool wait(const std::shared_ptr<IEvent>& event) override;
  void synchronize() override;
  std::shared_ptr<void> close_gate() override;
  std::shared_ptr<ITimedEvent> record_timed() override;
  void check_usable() override;
  void check_access() override;
  void* extension(const boost::typeindex::type_index& type) override;

  /// As from `cuStreamGetFlags`, which would spoil a capture of the stream.
  unsigned flags = kStreamNonBlocking;
  mutable StreamCapture capture{*this};
  LazyHandle cublas;
  LazyHandle cudnn;

 private:
  void create_handle(int priority);
  bool driver_is_capturing() const;

  const std::shared_ptr<ContextState> context_;
  CUstream_st* handle_;
  const Origin origin_;
  std::atomic<bool> owned_{origin_ != Origin::kCallers};
  std::atomic<bool> exposed_{origin_ == Origin::kCallers};
  // A ring. The oldest is recorded again if nobody else holds it.
  std::vector<std::shared_ptr<IEvent>> events_;
  std::size_t oldest_ = 0;
};

inline Submission::Submission(const CudaStream& stream)
    : stream_(stream), has_entered_(stream.capture.enter()) {}

inline Submission::Submission(const Stream& stream) : Submission(CudaStream::of(stream)) {}

inline Submission::~Submission() {
  if (has_entered_) stream_.capture.leave();
}

inline CUstream_st* Submission::handle() const noexcept { return stream_.handle(); }

}  // namespace ferry::cuda::detail
