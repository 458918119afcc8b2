#include "ferry/interop/detail/file_kind.h"

#include <algorithm>

#include "ferry/interop/detail/file_error.h"

namespace ferry::detail {
namespace {

using namespace std::string_view_literals;

std::string_view without_space(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  return text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
}

/// `torch.save` writes a zip archive whose first member is the pickle.
bool starts_with_pickle(std::string_view archive) {
  constexpr std::size_t kNameLength = 26, kName = 30;
  return archive.size() > kName &&
         archive.substr(kName, number_in(archive.substr(kNameLength, 2))).ends_with("/data.pkl");
}

const char* advice_for(FileKind kind) {
  switch (kind) {
    case FileKind::kNpy:
      return "a .npy file: use load_npy";
    case FileKind::kZip:
      return "a zip archive, such as .npz: use load_npz";
    case FileKind::kSafetensors:
      return "a safetensors file: use load_safetensors";
    case FileKind::kJson:
      return "JSON: if it is an index of shards, give it to load_safetensors";
    case FileKind::kGguf:
      return "a GGUF file, which Ferry does not read: get the model as safetensors";
    case FileKind::kPyTorch:
      return "a PyTorch checkpoint, a pickle that Ferry does not read: convert it to safetensors";
    case FileKind::kPickle:
      return "a pickle, such as an old PyTorch checkpoint, which Ferry does not read: convert it "
             "to safetensors";
    case FileKind::kLfsPointer:
      return "a Git LFS pointer: fetch the real file with 'git lfs pull'";
    case FileKind::kWebPage:
      return "a web page, as a failed download may leave";
    case FileKind::kUnknown:
      break;
  }
  return nullptr;
}

}  // namespace

FileKind kind_of(const InputFile& file) {
  const std::string bytes = file.part(0, std::min<std::uint64_t>(file.size(), 512), "the start");
  const std::string_view start = bytes;
  // Test for safetensors first, because such a file starts with its header's length, which can look
  // like any short magic number: a length of 640 starts as a pickle does, and 123 as JSON.
  if (start.size() > 8 && start.substr(4, 4) == "\0\0\0\0"sv &&
      without_space(start.substr(8)).starts_with('{'))
    return FileKind::kSafetensors;
  if (start.starts_with("\x93NUMPY")) return FileKind::kNpy;
  if (start.starts_with("PK\3\4") || start.starts_with("PK\5\6"))
    return starts_with_pickle(start) ? FileKind::kPyTorch : FileKind::kZip;
  if (start.starts_with("GGUF")) return FileKind::kGguf;
  if (start.size() > 2 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5 && start[2] != 0)
    return FileKind::kPickle;
  const std::string_view text = without_space(start);
  if (text.substr(0, 8).find('\0') != std::string_view::npos) return FileKind::kUnknown;
  if (text.starts_with("version https://git-lfs.")) return FileKind::kLfsPointer;
  if (text.starts_with('{')) return FileKind::kJson;
  if (text.starts_with("<!DOCTYPE") || text.starts_with("<!doctype") || text.starts_with("<html"))
    return FileKind::kWebPage;
  return FileKind::kUnknown;
}

void refuse_kind(FileKind found, const std::string& wanted) {
  const char* const advice = advice_for(found);
  bad_file("it is not " + wanted + (advice ? std::string(" but ") + advice : ""));
}

}  // namespace ferry::detail
