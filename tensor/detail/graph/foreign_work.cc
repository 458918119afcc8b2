#include "ferry/tensor/detail/graph/foreign_work.h"

namespace ferry::detail {
namespace {

/// Committing is slow, so this much stays committed in case the next guard wants it too.
constexpr std::size_t kMostIdleBytes = std::size_t{64} << 20;

}  // namespace

ForeignWork::~ForeignWork() {
  try {
    end();
  } catch (...) {  // Ignored: the capture has already failed, and `end` stops it even if it throws.
  }
  decommit_all();
}

void ForeignWork::commit(const std::shared_ptr<Anchor>& anchor, std::size_t size, Pool& pool) {
  const auto [entry, is_new] = committed_.insert(anchor);
  if (!is_new) return;
  try {
    try {
      anchor->commit();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kOutOfMemory) throw;
      pool.release_cached();
      anchor->commit();
    }
  } catch (...) {
    committed_.erase(entry);
    throw;
  }
  committed_bytes_ += size;
}

void ForeignWork::limit_memory() noexcept {
  if (committed_bytes_ > kMostIdleBytes) decommit_all();
}

void ForeignWork::decommit_all() noexcept {
  for (const std::shared_ptr<Anchor>& anchor : committed_) anchor->decommit();
  committed_.clear();
  committed_bytes_ = 0;
}

void ForeignWork::begin() {
  if (has_begun_) return;
  stream_.begin_capture(backend_);
  has_begun_ = true;
}

std::optional<Command> ForeignWork::end() {
  if (!std::exchange(has_begun_, false)) return std::nullopt;
  const std::shared_ptr<IGraph> graph = backend_.end_capture();
  if (!graph) return std::nullopt;
  return Command{
      .on_stream = [graph](const Stream& on, const Locations&) { graph->launch(backend_of(on)); },
      .suits_backend = graph->can_be_captured()};
}

}  // namespace ferry::detail
