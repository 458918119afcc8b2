// Runs a program on its threads.
#pragma once

#include <optional>
#include <string>

#include "tests/model/program.h"
#include "tests/model/world.h"

namespace ferry::model {

/// The first difference between Ferry and the model, or nothing. If `traces`, it prints each step
/// and its operands before they run.
std::optional<std::string> run(const World& world, const Program& program, bool traces = false);

}  // namespace ferry::model
