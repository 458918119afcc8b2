// Marks what the shared library exports.
#pragma once

#define FERRY_API __attribute__((visibility("default")))
