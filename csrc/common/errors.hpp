// The errors that kernels raise. Bad input is std::invalid_argument, a ValueError in Python.
#pragma once

#include <cstdio>
#include <stdexcept>
#include <string>

namespace lmcts {

// A FloatingPointError in Python.
struct Divergence : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A sound problem that one sampler cannot draw from. Another may be able to.
struct OutOfReach : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

inline std::string show(double value) {
  char text[32];
  std::snprintf(text, sizeof text, "%.6g", value);
  return text;
}

[[noreturn]] inline void refuse(const std::string& found, const std::string& expected) {
  throw std::invalid_argument(found + "; expected " + expected);
}

[[noreturn]] inline void diverge(double step_size, double stable_step_size) {
  throw Divergence("the chain diverges at step_size=" + show(step_size) +
                   "; a stable choice is step_size=" + show(stable_step_size));
}

}  // namespace lmcts
