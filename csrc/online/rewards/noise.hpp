// The variance of the rewards about their means, over that which the family gives them.
#pragma once

#include <algorithm>

namespace lmcts::online {

// Of all rewards, from their squared residuals and degrees of freedom. Two rows' worth of the
// rewards' own variance keeps the early estimates from being too small.
inline double pooled_noise_variance(double reward_variance, double squares, double freedom) {
  return (2 * reward_variance + squares) / (2 + freedom);
}

// Of one action's rewards. It starts from the pooled one, with the weight of four rows, and is
// never below it: an action that has paid the same so far may still have a rare prize.
inline double own_noise_variance(double pooled, double squares, double freedom) {
  return std::max(pooled, (4 * pooled + squares) / (4 + freedom));
}

}  // namespace lmcts::online
