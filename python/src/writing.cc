#include "writing.h"

#include <pthread.h>

#include "capture.h"

namespace ferry::python {
namespace {

using namespace std::chrono_literals;

constexpr auto kLongestWaitWithAnAccess = 10s;

List<Reading>& all_readings = *[] {
  // A forked child has lost the threads that were reading.
  pthread_atfork(nullptr, nullptr, [] { all_readings.clear(); });
  return new List<Reading>;
}();

/// Waits until no other thread is computing a formula that reads `written`. Returns whether it had
/// to wait.
bool wait_for_readings(const Family& written) {
  const auto is_in_the_way = [&](const Reading& other) {
    if (!other.reads(written)) return false;
    if (!other.is_this_threads()) return true;
    throw Error(ErrorCode::kAccessConflict,
                "a signal handler cannot write a tensor that the interrupted call is reading");
  };
  auto waited = 0us;
  while (std::ranges::any_of(all_readings, is_in_the_way)) {
    // If this thread has an access open, the reader may be waiting for that access. Ferry's search
    // for deadlocks cannot see the wait here, so give up after a while.
    if (waited > kLongestWaitWithAnAccess && this_threads_token().use_count() > 2) {
      throw Error(ErrorCode::kAccessConflict,
                  "cannot write a tensor that another thread's formula is reading, and that thread "
                  "may be waiting for an access that this one has open");
    }
    const auto pause = std::clamp<std::chrono::microseconds>(waited / 8, 20us, 10ms);
    without_gil([&] {
      std::this_thread::sleep_for(pause);
      detail::Interruption::check_if_due();
    });
    waited += pause;
  }
  return waited != 0us;
}

/// The tensors whose formulas read `family`, but for those of another thread's capture.
std::vector<nb::object> readers_of(Family& family) {
  std::vector<nb::object> found;
  for (const Leaf& leaf : family.watch().readers) {
    const std::uint64_t capture = leaf.formula.capture;
    if (leaf.family->overlaps(family) && (capture == 0 || capture == Capture::current_id()))
      found.push_back(nb::borrow(leaf.formula.owner));
  }
  return found;
}

}  // namespace

void finish_reading(Family& family, const AnyView& whole) noexcept {
  const nb::error_scope exception_in_flight;
  const Uninterrupted uninterrupted;
  try {
    const std::vector<nb::object> readers = readers_of(family);
    for (const nb::object& reader : readers) {
      try {
        Tensor::in(reader)->view();
      } catch (const Error& error) {
        Tensor::in(reader)->fail(error);
      }
    }
    // Wait for the work that reads the array. Dropping the storage's last handle would wait too,
    // but a graph or an access may hold another. In a capture, nothing has run.
    if ((wait_for_readings(family) || !readers.empty()) && !Capture::current())
      without_gil([&] { whole.write_back(); });
  } catch (
      const std::exception&) {  // Ignored: the array is still in use, or its device has failed.
  }
}

Writing::Writing(std::shared_ptr<Family> family, Counted /*tag*/) noexcept
    : family_(std::move(family)) {
  ++family_->watch().writers;
}

// Once the other constructor has returned, an exception here runs the destructor.
Writing::Writing(std::shared_ptr<Family> family, const Tensor* spared)
    : Writing(std::move(family), Counted()) {
  Capture::note_write(family_);
  for (const nb::object& reader : readers_of(*family_)) {
    if (Tensor* const tensor = Tensor::in(reader); tensor != spared) tensor->settle();
  }
  wait_for_readings(*family_);
}

Writing::~Writing() {
  if (family_) --family_->watch().writers;
}

Reading::Reading() { all_readings.push_back(*this); }

void Reading::add(const Formula& formula) {
  for (const Leaf& leaf : formula.leaves) families_.push_back(leaf.family);
}

bool Reading::reads(const Family& family) const {
  return std::ranges::any_of(families_, [&](const auto& read) { return read->overlaps(family); });
}

std::shared_ptr<void> this_threads_token() {
  thread_local const std::shared_ptr<void> token = std::make_shared<char>();
  return token;
}

}  // namespace ferry::python
