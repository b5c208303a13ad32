// How wide the dense posterior's draws are.
#pragma once

#include "online/dense/posterior.hpp"

namespace lmcts::online::dense {

class Exploration {
 public:
  explicit Exploration(const Posterior& posterior)
      : posterior_(posterior), options_(posterior.options()) {}

  // What a chain's offset is multiplied by.
  double deviation(const Target& target, double temperature) const {
    return std::sqrt(temperature * posterior_.noise_variance(target) / target.quadratic().fade());
  }

  // The intercept's prior expects actions to differ by about twice the noise. Where the rewards
  // spread far wider, it would hold a new action near their mean and out of reach of the best. So
  // the part of an intercept that still rests on that prior is drawn as much wider.
  double extra_intercept_sd(const Target& target) const {
    if (!options_.quadratic() || !options_.intercept || options_.ridge) return 0;
    const double excess = posterior_.summary().reward_variance() - 4 * posterior_.noise_variance();
    if (!(excess > 0)) return 0;
    const double precision = target.quadratic().prior().precision;
    return 2 * std::sqrt(excess) * precision / (precision + target.weight());
  }

  // The prior expects effects about as large as the noise. Where the features seen so far have much
  // larger ones, that alone would never try a one-hot arm that has not been played yet. So a
  // feature that has never varied may have twice their typical effect.
  double unvaried_reach() const {
    const double noise = std::sqrt(posterior_.noise_variance());
    return noise > 0 ? std::max(1.0, 2 * posterior_.typical_effect() / noise) : 1;
  }

  bool owes_plays() const { return !options_.bounded_rewards() && !options_.noise_variance; }

 private:
  const Posterior& posterior_;
  const Options& options_;
};

}  // namespace lmcts::online::dense
