// Telling from a file's first bytes what it is, so that a loader can say what it was given.
#pragma once

#include "ferry/interop/detail/input_file.h"

namespace ferry::detail {

enum class FileKind {
  kUnknown,
  kNpy,
  kZip,
  kSafetensors,
  kJson,
  kGguf,
  kPyTorch,
  kPickle,
  kLfsPointer,
  kWebPage,
};

FileKind kind_of(const InputFile& file);

/// Throws that the file is not `wanted`, such as "a .npy file", and says what to do with a `found`.
[[noreturn]] void refuse_kind(FileKind found, const std::string& wanted);

}  // namespace ferry::detail
