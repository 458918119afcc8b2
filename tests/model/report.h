// How the model test says what it does and what is wrong.
#pragma once

#include <iostream>
#include <sstream>
#include <stdexcept>
#include <string>

namespace ferry::model {

template <class... Parts>
std::string text_of(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

/// Builds the message only if the check fails.
template <class... Parts>
void require(bool holds, const Parts&... message) {
  if (!holds) throw std::logic_error(text_of(message...));
}

/// Prints one thread's lines, if `enabled`. Each is flushed, so that a crash loses none.
struct Trace {
  template <class... Parts>
  void operator()(const Parts&... parts) const {
    if (enabled) std::cout << text_of("thread ", thread, ": ", parts..., '\n') << std::flush;
  }

  bool enabled;
  int thread;
};

}  // namespace ferry::model
