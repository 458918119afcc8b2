// A stream to write a device's source to.
#pragma once

#include <locale>
#include <sstream>

namespace ferry::detail::portable {

/// It ignores the program's global locale, under which 1024 could come out as "1,024".
struct Text : std::ostringstream {
  Text() { imbue(std::locale::classic()); }
};

}  // namespace ferry::detail::portable
