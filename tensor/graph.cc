#include "ferry/tensor/graph.h"

#include "ferry/tensor/detail/graph/graph_state.h"
#include "ferry/tensor/detail/graph/recorder.h"
#include "ferry/tensor/detail/graph/temporaries.h"

namespace ferry {

using detail::GraphState;
using detail::Place;
using detail::Recorder;

Graph Graph::capture_calls(const Where& where, const std::function<void()>& calls) {
  const Place place(where);
  const Stream stream = where.stream();
  const std::string line = detail::line_of(place.site);
  if (Recorder::current())
    detail::refuse_to_capture("Graph::capture at " + line, "this thread is capturing already");
  place.timeline.check();
  detail::Recording recording;
  {
    Recorder recorder(stream, line);
    calls();
    recording = recorder.finish();
  }
  detail::pack_temporaries(recording, place.device);
  return Graph(std::make_shared<GraphState>(place.device, std::move(recording), line));
}

void Graph::launch(const Where& where) const {
  const Place place(where);
  state_->require_device(place.device);
  place.timeline.check();
  Recorder* const recorder = Recorder::current();
  if (!recorder) return state_->launch(where, place);
  if (!recorder->takes(place.timeline)) {
    detail::refuse_to_capture("Graph::launch at " + detail::line_of(place.site),
                              "it is on another stream than the capture");
  }
  recorder->append(state_->recording(), place);
}

}  // namespace ferry
