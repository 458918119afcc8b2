#include "ferry/mpi/detail/journal.h"

#include <algorithm>
#include <map>
#include <sstream>

#include "ferry/mpi/detail/hash.h"

namespace ferry::mpi::detail {
namespace {

// Together they keep an excerpt small enough for MPI to send without waiting for the receiver.
constexpr std::uint64_t kCallsInAnExcerpt = 12;
constexpr std::size_t kLongestText = 240;

/// Each call's hash and text, by its number.
std::map<std::uint64_t, std::pair<std::uint64_t, std::string>> parse(const std::string& excerpt) {
  std::map<std::uint64_t, std::pair<std::uint64_t, std::string>> calls;
  std::istringstream in(excerpt);
  for (std::uint64_t number = 0; in >> number;)
    std::getline(in >> calls[number].first >> std::ws, calls[number].second, '\0');
  return calls;
}

}  // namespace

Signature Signature::of(std::string text) {
  std::uint64_t hash = 0;
  for (const char letter : text) hash = mix(hash, letter);
  return {hash, std::make_shared<const std::string>(std::move(text))};
}

void Journal::add(const Signature& call) {
  const std::uint64_t before = entries_[calls_++ % entries_.size()].hash;
  entries_[calls_ % entries_.size()] = {mix(before, call.hash), call.text};
}

std::optional<std::uint64_t> Journal::hash_at(std::uint64_t call) const noexcept {
  if (call > calls_ || calls_ - call >= entries_.size()) return std::nullopt;
  return entries_[call % entries_.size()].hash;
}

std::string Journal::excerpt(std::uint64_t call) const {
  std::ostringstream out;
  for (std::uint64_t i = call - std::min(call, kCallsInAnExcerpt) + 1; i <= call; ++i) {
    if (const std::optional<std::uint64_t> hash = hash_at(i)) {
      out << i << ' ' << *hash << ' ' << entries_[i % entries_.size()].text->substr(0, kLongestText)
          << '\0';
    }
  }
  return out.str();
}

std::string Journal::difference(int rank, const std::string& excerpt, int other_rank,
                                const std::string& other_excerpt) {
  if (rank > other_rank) return difference(other_rank, other_excerpt, rank, excerpt);
  std::ostringstream out;
  out << "ranks " << rank << " and " << other_rank << " made different calls";
  const auto ours = parse(excerpt), theirs = parse(other_excerpt);
  for (const auto& [number, own] : ours) {
    const auto other = theirs.find(number);
    if (other == theirs.end() || other->second.first == own.first) continue;
    if (other->second.second == own.second) {
      out << " by the time of call " << number << ", which is: " << own.second;
    } else {
      out << ". In call " << number << ", rank " << rank << " has: " << own.second << "; rank "
          << other_rank << " has: " << other->second.second;
    }
    break;
  }
  return out.str();
}

}  // namespace ferry::mpi::detail
