#include "ferry/backends/cuda/detail/kernel_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <boost/crc.hpp>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <utility>

#include "ferry/framework/error.h"
#include "ferry/framework/hardware.h"

namespace ferry::cuda::detail {
namespace {

namespace fs = std::filesystem;

// An entry is the whole key, the value, and a checksum of both.
constexpr std::string_view kPrefix = "ferry-kernel-";
constexpr std::size_t kDigits = 16;
constexpr std::size_t kDefaultCap = std::size_t{256} << 20;

std::string checksum(std::string_view bytes) {
  boost::crc_optimal<64, 0x42F0E1EBA9EA3693, ~0ULL, ~0ULL, true, true> crc;
  crc.process_bytes(bytes.data(), bytes.size());
  std::string digits(kDigits, '0');
  for (std::size_t i = 0; i < kDigits; ++i) {
    digits[i] = "0123456789abcdef"[(crc.checksum() >> (4 * i)) & 15];
  }
  return digits;
}

std::string environment(const char* name) {
  const char* value = secure_getenv(name);
  return value ? value : "";
}

std::size_t size_cap() {
  const std::string text = environment("FERRY_KERNEL_CACHE_SIZE");
  try {
    return text.empty() ? kDefaultCap : parse_bytes(text);
  } catch (const Error& error) {
    throw Error(error.code(), std::string("FERRY_KERNEL_CACHE_SIZE: ") + error.what());
  }
}

fs::path folder() {
  const std::string chosen = environment("FERRY_KERNEL_CACHE");
  if (!chosen.empty()) return ferry::detail::means_off(chosen) ? "" : chosen;
  const std::string caches = environment("XDG_CACHE_HOME");
  if (caches.starts_with('/')) return caches + "/ferry/kernels";
  const std::string home = environment("HOME");
  return home.starts_with('/') ? home + "/.cache/ferry/kernels" : "";
}

std::optional<std::string> load(const fs::path& path, std::string_view key, std::size_t cap) {
  const int file = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (file < 0) return std::nullopt;
  struct stat status{};
  std::string entry;
  // An entry is code, so another user's is not trusted.
  if (fstat(file, &status) == 0 && status.st_uid == geteuid() &&
      std::cmp_less_equal(status.st_size, cap)) {
    entry.resize(status.st_size);
    if (read(file, entry.data(), entry.size()) != status.st_size) entry.clear();
  }
  close(file);
  const std::size_t size = entry.size();
  if (size < key.size() + kDigits) return std::nullopt;
  const std::string_view body(entry.data(), size - kDigits);
  if (!body.starts_with(key) || !entry.ends_with(checksum(body))) return std::nullopt;
  utimensat(AT_FDCWD, path.c_str(), nullptr, 0);  // The least recently used go first.
  return std::string(body.substr(key.size()));
}

void store(const fs::path& path, const std::string& entry) {
  std::string temporary = path.string() + ".XXXXXX";
  const int file = mkostemp(temporary.data(), O_CLOEXEC);
  if (file < 0) return;
  const bool whole = write(file, entry.data(), entry.size()) == std::ssize(entry);
  if (close(file) != 0 || !whole || rename(temporary.c_str(), path.c_str()) != 0) {
    unlink(temporary.c_str());
  }
}

void trim(const fs::path& where, std::size_t cap) {
  std::vector<std::tuple<fs::file_time_type, std::uintmax_t, fs::path>> entries;
  std::error_code error;
  for (fs::directory_iterator it(where, error), end; !error && it != end; it.increment(error)) {
    if (!it->path().filename().string().starts_with(kPrefix)) continue;
    std::error_code gone;
    const std::uintmax_t size = it->file_size(gone);
    if (!gone) entries.emplace_back(it->last_write_time(gone), size, it->path());
  }
  std::ranges::sort(entries, std::greater());
  std::uintmax_t total = 0;
  for (const auto& [time, size, path] : entries) {
    total += size;
    if (total > cap) fs::remove(path, error);
  }
}

}  // namespace

bool may_include_own_files(std::string_view source, const std::vector<std::string>& options) {
  constexpr auto kEnd = std::string_view::npos;
  const auto after_blanks = [&](std::size_t at) {
    return source.substr(std::min(source.find_first_not_of(" \t", at), source.size()));
  };
  for (std::size_t at = source.find('#'); at != kEnd; at = source.find('#', at + 1)) {
    const std::string_view directive = after_blanks(at + 1);
    if (!directive.starts_with("include")) continue;
    const std::string_view file = after_blanks(source.size() - directive.size() + 7);
    if (!file.starts_with('<') || file.starts_with("</") || file.starts_with("<.")) return true;
  }
  return std::ranges::any_of(options, [](const std::string& option) {
    return option.find("-I") != kEnd || option.find("-include") != kEnd;
  });
}

std::string cached_on_disk(const std::vector<std::string>& key,
                           const std::function<std::string()>& build) {
  const std::size_t cap = size_cap();
  const fs::path where = folder();
  if (where.empty()) return build();

  // With the lengths, no key is the start of another.
  std::string entry = std::to_string(key.size()) + '\n';
  for (const std::string& part : key) entry += std::to_string(part.size()) + '\n' + part;
  const fs::path path = where / (std::string(kPrefix) + checksum(entry));
  if (std::optional<std::string> value = load(path, entry, cap)) return std::move(*value);

  std::string value = build();
  entry += value;
  entry += checksum(entry);
  if (entry.size() <= cap) {
    std::error_code ignored;
    fs::create_directories(where, ignored);
    store(path, entry);
    trim(where, cap);
  }
  return value;
}

}  // namespace ferry::cuda::detail
