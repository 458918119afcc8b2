// Marks what the shared library exports.
#pragma once

/// Exports a class or function from a shared library whose other symbols are hidden.
#define FERRY_API __attribute__((visibility("default")))
