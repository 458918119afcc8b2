// A rank's latest collective calls, kept so that an error can name the first call in which two
// ranks differ.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

namespace ferry::mpi::detail {

/// Identifies a call and its arguments. Ranks compare the hash, and errors quote the text.
struct Signature {
  std::uint64_t hash = 0;
  /// Shared, because a loop makes the same call many times.
  std::shared_ptr<const std::string> text;

  /// For a call that `text` describes in full.
  static Signature of(std::string text);
};

class Journal {
 public:
  void add(const Signature& call);

  /// Calls are numbered from 1.
  std::uint64_t calls() const noexcept { return calls_; }
  /// The combined hash of calls 1 to `call`. Empty if `call` is still to come, or too old.
  std::optional<std::uint64_t> hash_at(std::uint64_t call) const noexcept;
  /// The few calls that lead up to `call`, for another rank to pass to `difference`.
  std::string excerpt(std::uint64_t call) const;

  /// Names the first call that differs in two ranks' excerpts.
  static std::string difference(int rank, const std::string& excerpt, int other_rank,
                                const std::string& other_excerpt);

 private:
  struct Entry {
    std::uint64_t hash = 0;
    std::shared_ptr<const std::string> text;
  };

  std::array<Entry, 1024> entries_;
  std::uint64_t calls_ = 0;
};

}  // namespace ferry::mpi::detail
