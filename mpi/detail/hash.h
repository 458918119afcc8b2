// Hashes that are the same on every rank, to tell calls and layouts apart.
#pragma once

#include <cstdint>

namespace ferry::mpi::detail {

/// Each bit of the result depends on every bit of the values and on their order. Boost's
/// `hash_combine` collides on small numbers in some releases, which here would be a wrong plan.
template <class... Values>
constexpr std::uint64_t mix(std::uint64_t hash, Values... values) noexcept {
  const auto add = [&](std::uint64_t value) {
    hash = (hash ^ value) + 0x9e3779b97f4a7c15;
    for (int round = 0; round < 3; ++round) hash = (hash ^ (hash >> 32)) * 0xd6e8feb86659fd93;
    hash ^= hash >> 32;
  };
  (add(static_cast<std::uint64_t>(values)), ...);
  return hash;
}

}  // namespace ferry::mpi::detail
