#include "ferry/framework/detail/attachments.h"

#include "ferry/framework/error.h"

namespace ferry::detail {

void* Attachments::find(const void* key) const noexcept {
  for (const auto& [own_key, object] : all_) {
    if (own_key == key) return object.get();
  }
  return nullptr;
}

void* Attachments::get(const void* key, const std::function<std::shared_ptr<void>()>& make) {
  {
    const std::lock_guard lock(mutex_);
    if (void* const known = find(key)) return known;
  }
  // The user's code runs unlocked, both here and if this turns out to be a spare.
  const std::shared_ptr<void> made = make();
  if (!made) throw Error(ErrorCode::kInvalidArgument, "attached: the function made nothing");
  const std::lock_guard lock(mutex_);
  if (void* const known = find(key)) return known;
  return all_.emplace_back(key, made).second.get();
}

void Attachments::clear() noexcept {
  while (!all_.empty()) all_.pop_back();
}

}  // namespace ferry::detail
