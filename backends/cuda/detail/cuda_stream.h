// A `CUstream` as a Ferry stream.
#pragma once

#include <functional>
#include <memory>

#include "ferry/backends/cuda/detail/context_state.h"
#include "ferry/framework/extensions.h"

namespace ferry::cuda::detail {

class CudaStream final : public IStream, public IGates, public IStreamCheck {
 public:
  /// Gives the handle up when the stream goes. Null for a borrowed one.
  using Release = std::function<void(CUstream_st*)>;

  /// A stream that does not order itself against the null stream.
  static std::unique_ptr<CudaStream> create(std::shared_ptr<ContextState> context, int priority);

  CudaStream(std::shared_ptr<ContextState> context, CUstream_st* handle, Release release)
      : context_(std::move(context)), handle_(handle), release_(std::move(release)) {}
  ~CudaStream() override;

  /// Throws `kInvalidArgument` if `stream` is another backend's.
  static CudaStream& of(const Stream& stream);

  CUstream_st* handle() const noexcept { return handle_; }
  ContextState& context() const noexcept { return *context_; }
  /// For the user, who could begin a capture with it.
  CUstream_st* expose() noexcept {
    if (!exposed_.load(std::memory_order_relaxed)) exposed_ = true;
    return handle_;
  }

  std::shared_ptr<IEvent> record() override;
  bool wait(const std::shared_ptr<IEvent>& event) override;
  void synchronize() override;
  std::shared_ptr<void> close_gate() override;
  void check_usable() override;
  void check_access() override;
  void* extension(const boost::typeindex::type_index& type) override;

 private:
  const std::shared_ptr<ContextState> context_;
  CUstream_st* const handle_;
  const Release release_;
  std::atomic<bool> exposed_{!release_};
  // A ring. The oldest is recorded again if nobody else holds it.
  std::vector<std::shared_ptr<IEvent>> events_;
  std::size_t oldest_ = 0;
};

}  // namespace ferry::cuda::detail
