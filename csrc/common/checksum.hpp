// Lets `sampler="auto"` recognise its own schedule when a caller gives it back.
//
// A given step size means Algorithm 1, for which the few steps of the other samplers would be far
// too few. So the step size that "auto" reports ends in a checksum of the steps: the last 30 bits
// of its fraction, which move it by under 3 parts in 10⁷. Being part of a plain number, the
// checksum survives JSON and arrays. Any other pair matches with a chance of one in 10⁹.
#pragma once

#include "common/lanes.hpp"

namespace lmcts {

inline double with_checksum(double step_size, Index steps) {
  constexpr std::uint64_t kBits = (1 << 30) - 1;
  const std::uint64_t checksum = static_cast<std::uint64_t>(steps) * 0x9E3779B97F4A7C15u >> 34;
  return same_bits<double>((same_bits<std::uint64_t>(step_size) & ~kBits) | checksum);
}

inline bool has_checksum(double step_size, Index steps) {
  return with_checksum(step_size, steps) == step_size;
}

}  // namespace lmcts
