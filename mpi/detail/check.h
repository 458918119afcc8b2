// MPI's error codes as Ferry's errors.
#pragma once

#include <mpi.h>

#include <string>

#include "ferry/framework/error.h"

namespace ferry::mpi::detail {

[[noreturn]] inline void throw_mpi_error(int code, const char* call) {
  std::string text(MPI_MAX_ERROR_STRING, '\0');
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  throw Error(ErrorCode::kDevice, call + (" failed: " + text.substr(0, length)));
}

inline void check(int code, const char* call) {
  if (code != MPI_SUCCESS) throw_mpi_error(code, call);
}

/// The exception that is being handled, as an `Error` whose message begins with `prefix`.
inline Error current_error(const std::string& prefix) {
  try {
    throw;
  } catch (const Error& error) {
    return {error.code(), prefix + error.what()};
  } catch (const std::bad_alloc&) {
    return {ErrorCode::kOutOfMemory, prefix + "the host is out of memory"};
  } catch (const std::exception& error) {
    return {ErrorCode::kDevice, prefix + error.what()};
  } catch (...) {
    return {ErrorCode::kDevice, prefix + "an unknown exception"};
  }
}

/// The exception that is being handled, worded for other ranks to throw: "rank 3 failed: ...".
inline Error current_failure(int rank) {
  return current_error("rank " + std::to_string(rank) + " failed: ");
}

}  // namespace ferry::mpi::detail
