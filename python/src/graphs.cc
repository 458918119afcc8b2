// Capturing and launching graphs.
#include "bindings.h"
#include "capture.h"
#include "writing.h"

namespace ferry::python {
namespace {

thread_local Capture* this_capture = nullptr;
std::uint64_t captures = 0;

struct CapturedGraph {
  Graph graph;
  Stream stream;
  nb::object place;  // A borrowed stream must outlive the graph's use of it.
  std::vector<std::shared_ptr<Family>> written;
};

std::vector<nb::object> results_of(const Capture& capture) {
  return deferred_tensors([&](const Formula& formula) { return formula.capture == capture.id; });
}

CapturedGraph capture(Place where, const nb::typed<nb::callable, nb::object()>& calls) {
  Capture capture(stream_of(where));
  Graph graph = without_gil([&] {
    return Graph::capture(capture.stream, [&] {
      in_python([&] {
        // A scope guard would release the GIL also while Python unwinds a daemon thread; see gil.h.
        const PyGILState_STATE state = PyGILState_Ensure();
        std::exception_ptr failure;
        try {
          in_python([&] { calls(); });
          // A result that has been kept is an output of the graph.
          for (const nb::object& kept : results_of(capture)) Tensor::in(kept)->view();
        } catch (const std::exception&) {
          failure = std::current_exception();
        }
        PyGILState_Release(state);
        if (failure) std::rethrow_exception(failure);
      });
    });
  });
  // A launch must first compute the formulas that read what it writes. A family that only the
  // capture refers to is a temporary, which no formula can read, and is left out.
  std::vector<std::shared_ptr<Family>> written;
  for (const std::shared_ptr<Family>& family : capture.written) {
    if (family.use_count() > 1 || family->is_import()) written.push_back(family);
  }
  return {std::move(graph), capture.stream, nb::borrow(where), std::move(written)};
}

void launch(const CapturedGraph& self, Place where) {
  const Capture* const outer = Capture::current();
  const Stream stream = !where.is_none() ? stream_of(where) : outer ? outer->stream : self.stream;
  std::vector<Writing> writings;
  writings.reserve(self.written.size());
  for (const std::shared_ptr<Family>& family : self.written) writings.emplace_back(family);
  ++evaluations;
  without_gil([&] { self.graph.launch(stream); });
}

}  // namespace

Capture::Capture(Stream stream)
    : stream(std::move(stream)), id(++captures), outer_(std::exchange(this_capture, this)) {}

Capture::~Capture() {
  this_capture = outer_;
  for (const nb::object& left : results_of(*this))
    Tensor::in(left)->fail({ErrorCode::kUninitialized, "the capture that made this has failed"});
}

Capture* Capture::current() noexcept { return this_capture; }

std::uint64_t Capture::current_id() noexcept { return this_capture ? this_capture->id : 0; }

void Capture::note_write(const std::shared_ptr<Family>& family) {
  if (this_capture) this_capture->written.insert(family);
}

void bind_graphs(nb::module_& module) {
  nb::class_<CapturedGraph>(
      module, "Graph",
      "A stream's work, recorded once by `Graph.capture` so that it can be launched many times at "
      "little cost. It keeps its tensors alive, and their memory may be evicted as usual.")
      .def_static("capture", capture, "where"_a.none(), "calls"_a,
                  "Calls `calls()` once, and records its operations instead of running them. They "
                  "go to `where` unless they name another stream. Numbers and NumPy arrays are "
                  "recorded by value, so keep whatever changes between launches in a tensor.\n\n"
                  "It may block to compile kernels. A call that cannot be recorded, such as "
                  "`Tensor.item` or `Stream.synchronize`, raises `InvalidArgumentError`. After any "
                  "exception, the tensors are as they were.")
      .def("launch", launch, "where"_a = nb::none(),
           "Enqueues the recorded work on the tensors' present contents, by default on the stream "
           "that was captured.\n\n"
           "Blocks and raises as `acquire` does for all of the graph's tensors, which need not fit "
           "the device together. Raises `InvalidArgumentError` for a stream of another device.")
      .def("__repr__", [](const CapturedGraph& self) {
        return "<ferry.Graph on " + self.stream.device().name() + ">";
      });
  module.def("_is_capturing", [] { return Capture::current() != nullptr; });
}

}  // namespace ferry::python
