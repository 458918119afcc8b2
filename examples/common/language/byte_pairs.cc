#include "examples/common/language/byte_pairs.h"

#include <queue>
#include <stdexcept>
#include <unordered_set>

namespace language {
namespace {

constexpr int kGone = -1;

std::uint64_t key_of(int left, int right) {
  return std::uint64_t{static_cast<std::uint32_t>(left)} << 32 | static_cast<std::uint32_t>(right);
}

}  // namespace

void BytePairs::add_token(const std::string& text, int id) {
  if (id < 0) throw std::runtime_error("a token has the number " + std::to_string(id));
  ids_[texts_[id] = text] = id;
}

void BytePairs::add_merge(const std::string& left, const std::string& right) {
  const std::optional<int> first = id_of(left), second = id_of(right), both = id_of(left + right);
  if (!first || !second || !both)
    throw std::runtime_error("'" + left + ' ' + right + "' is not a merge of this vocabulary");
  merges_.emplace(key_of(*first, *second), Merge{merges_.size(), *both});
}

std::optional<int> BytePairs::id_of(const std::string& text) const {
  const auto found = ids_.find(text);
  return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

const std::string* BytePairs::text_of(int id) const {
  const auto found = texts_.find(id);
  return found == texts_.end() ? nullptr : &found->second;
}

std::size_t BytePairs::count_without_merge() const {
  std::unordered_set<int> made;
  for (const auto& [pair, merge] : merges_) made.insert(merge.result);
  std::size_t count = 0;
  for (const auto& [text, id] : ids_) {
    bool is_pair = false;
    for (std::size_t cut = 1; cut < text.size() && !is_pair && !made.contains(id); ++cut)
      is_pair = ids_.contains(text.substr(0, cut)) && ids_.contains(text.substr(cut));
    count += is_pair;
  }
  return count;
}

std::vector<int> BytePairs::merged(std::vector<int> tokens) const {
  const std::size_t end = tokens.size();
  std::vector<std::size_t> before(end), after(end);
  for (std::size_t i = 0; i < end; ++i) before[i] = i == 0 ? end : i - 1, after[i] = i + 1;
  const auto merge_at = [&](std::size_t i) -> const Merge* {
    if (i == end || tokens[i] == kGone || after[i] == end) return nullptr;
    const auto found = merges_.find(key_of(tokens[i], tokens[after[i]]));
    return found == merges_.end() ? nullptr : &found->second;
  };
  // A candidate is a merge's rank and the index of its left token. A candidate whose tokens have
  // changed since it was queued is skipped.
  using Candidate = std::pair<std::size_t, std::size_t>;
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
  const auto offer = [&](std::size_t i) {
    if (const Merge* const merge = merge_at(i)) candidates.emplace(merge->rank, i);
  };
  for (std::size_t i = 0; i < end; ++i) offer(i);
  while (!candidates.empty()) {
    const auto [rank, i] = candidates.top();
    candidates.pop();
    const Merge* const merge = merge_at(i);
    if (!merge || merge->rank != rank) continue;
    tokens[i] = merge->result;
    tokens[after[i]] = kGone;
    after[i] = after[after[i]];
    if (after[i] != end) before[after[i]] = i;
    offer(before[i]);
    offer(i);
  }
  std::erase(tokens, kGone);
  return tokens;
}

}  // namespace language
