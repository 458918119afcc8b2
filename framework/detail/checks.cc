#include "ferry/framework/detail/checks.h"

#include <cstdio>
#include <cstdlib>

namespace ferry::detail {

void broken_invariant(const char* what, const char* file, int line) noexcept {
  std::fprintf(stderr, "%s:%d: this invariant of Ferry does not hold: %s\n", file, line, what);
  std::abort();
}

}  // namespace ferry::detail
