// Byte-pair encoding: a vocabulary, and the order in which its tokens are merged from shorter ones.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

namespace language {

class BytePairs {
 public:
  void add_token(const std::string& text, int id);
  /// Add merges in the order of their priority. Throws `std::runtime_error` unless `left`, `right`
  /// and the two joined are all tokens.
  void add_merge(const std::string& left, const std::string& right);

  std::optional<int> id_of(const std::string& text) const;
  /// Null if there is no such token.
  const std::string* text_of(int id) const;
  bool has_merges() const noexcept { return !merges_.empty(); }
  /// Counts the tokens that are two other tokens joined, but that no merge makes. A large count
  /// means that the list of merges is incomplete.
  std::size_t count_without_merge() const;

  /// Merges the tokens of one word for as long as any two neighbours can be, in n log n steps.
  std::vector<int> merged(std::vector<int> tokens) const;

 private:
  struct Merge {
    std::size_t rank;
    int result;
  };

  std::unordered_map<std::string, int> ids_;
  std::unordered_map<int, std::string> texts_;
  std::unordered_map<std::uint64_t, Merge> merges_;  // By their two tokens.
};

}  // namespace language
