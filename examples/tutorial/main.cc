// The steps of docs/tutorial.md that run in one process.
#include <algorithm>
#include <exception>
#include <utility>

#include "plate.h"

namespace {

void on_one_device(const ferry::Device& device) {
  Plate now = make_plate("even"), next = make_plate("odd");
  for (int step = 0; step < kSteps; ++step) {
    relax_rows(device, now, next, 1, kSide - 1);
    std::swap(now, next);
  }
  print_temperature("one device", now);
  std::cout << "  " << device.stats().bytes_in << " bytes in, " << device.stats().bytes_out
            << " out\n";
}

void on_two_devices(const ferry::Device& upper, const ferry::Device& lower) {
  Plate now = make_plate("even"), next = make_plate("odd");
  std::uint64_t before = 0;
  for (int step = 0; step < kSteps; ++step) {
    before = lower.stats().bytes_in;
    relax_rows(upper, now, next, 1, kMiddle);
    relax_rows(lower, now, next, kMiddle, kSide - 1);
    std::swap(now, next);
  }
  print_temperature("two devices", now);
  std::cout << "  " << lower.stats().bytes_in - before << " bytes in during the last step\n";
}

void relax_in_bands(const ferry::Stream& s, const Plate& now, const Plate& next) {
  for (std::int64_t top = 1; top < kSide - 1; top += 128)
    relax_rows(s, now, next, top, std::min(top + 128, kSide - 1));
}

void within_a_budget(const ferry::Device& device) {
  device.set_memory_budget(3 << 20);
  Plate now = make_plate("even"), next = make_plate("odd");
  for (int step = 0; step < kSteps; ++step) {
    relax_in_bands(device, now, next);
    std::swap(now, next);
  }
  print_temperature("within 3 MiB", now);
}

void as_a_graph(const ferry::Device& device) {
  const Plate even = make_plate("even"), odd = make_plate("odd");
  const ferry::Graph two_steps = ferry::Graph::capture(device, [&] {
    relax_in_bands(device, even, odd);
    relax_in_bands(device, odd, even);
  });
  for (int step = 0; step < kSteps; step += 2) two_steps.launch(device);
  print_temperature("as a graph", even);
}

}  // namespace

int main(int argc, char** argv) try {
  const ferry::Device first = ferry::open(argc > 1 ? argv[1] : "sim:0");
  const ferry::Device second = ferry::open(argc > 2 ? argv[2] : "sim:1");
  print_temperature("at first", make_plate("cold"));
  on_one_device(first);
  on_two_devices(first, second);
  within_a_budget(first);
  as_a_graph(first);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
