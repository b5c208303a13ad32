// The exploration rule: how wide the draws are, and when an arm is played whatever they say.
#pragma once

#include "online/posterior.hpp"

namespace lmcts::online {

class Exploration {
 public:
  Exploration(const Posterior& posterior, Index offered)
      : posterior_(posterior), options_(posterior.options()), offered_(offered) {
    const double rows = posterior.summary().rows();
    const bool long_tails = !options_.bounded_rewards() && !options_.noise_variance;
    if (!long_tails || options_.temperature == 0 || offered < 2 || rows < 1) return;
    // No posterior learns of a tail that it has not seen, so each arm is owed some plays: in the
    // long run 2·√rows, over (arms − 1)^¾.
    const double eased_in = rows / (rows + kEasingRows * offered * offered);
    const double others = std::sqrt(offered - 1.0);
    fewest_plays_ = 2 * std::sqrt(rows) * eased_in / (others * std::sqrt(others));
    if (fewest_plays_ < kFewestOwed) return;
    forced_chance_ = std::min(kCatchUp * fewest_plays_ / rows, kMostForced / offered);
  }

  // What a chain's offset is multiplied by.
  double deviation(const Target& target) const {
    const double variance = options_.temperature * posterior_.noise_variance(target);
    return std::sqrt(variance / target.quadratic().fade());
  }

  // How widely the curves' correction is drawn. A linear model can hold an action down in a region
  // where it was never played, so there it is drawn wider whether or not the curves are trusted.
  static double local_sd(double temperature, double correction_sd, double untried_sd) {
    return std::sqrt(temperature * (kCorrectionShare * correction_sd * correction_sd +
                                    kUntriedShare * untried_sd * untried_sd));
  }

  // The intercept's prior expects actions to differ by about twice the noise. Where the rewards
  // spread far wider, it would hold a new action near their mean and out of reach of the best. So
  // the part of an intercept that still rests on that prior is drawn as much wider.
  double extra_intercept_sd(const Target& target) const {
    if (!options_.quadratic() || !options_.intercept || options_.ridge) return 0;
    const double excess = posterior_.summary().reward_variance() - 4 * posterior_.noise_variance();
    if (!(excess > 0)) return 0;
    const double precision = target.quadratic().prior().precision;
    return 2 * std::sqrt(options_.temperature * excess) * precision / (precision + target.weight());
  }

  // The prior expects effects about as large as the noise. Where the features seen so far have much
  // larger ones, that alone would never try a one-hot arm that has not been played yet. So a
  // feature that has never varied may have twice their typical effect.
  double unvaried_reach() const {
    const double noise = std::sqrt(posterior_.noise_variance());
    return noise > 0 ? std::max(1.0, 2 * posterior_.typical_effect() / noise) : 1;
  }

  // `weight(arm)` is the weight of the rows that an arm's estimate rests on. Returns the arm that
  // this round must play, if any.
  template <class Weight>
  std::optional<Index> forced_arm(Weight weight, Stream& stream) const {
    if (forced_chance_ == 0) return {};
    const double lot = stream.uniform() / forced_chance_;
    if (lot < offered_ && underplayed(weight(static_cast<Index>(lot)))) return lot;
    return {};
  }

  // Turns the arms' shares of the wins into their chances under `forced_arm` and a draw.
  template <class Weight>
  void add_forced_plays(Weight weight, std::span<double> shares) const {
    if (forced_chance_ == 0) return;
    std::vector<Index> forced;
    for (Index arm = 0; arm < offered_; ++arm) {
      if (underplayed(weight(arm))) forced.push_back(arm);
    }
    for (double& share : shares) share *= 1 - forced_chance_ * std::ssize(forced);
    for (const Index arm : forced) shares[arm] += forced_chance_;
  }

 private:
  // The plays owed reach half their long-run number after this many rows times arms².
  static constexpr double kEasingRows = 750;
  // The draws themselves try every arm once, so less than this is not worth the check.
  static constexpr double kFewestOwed = 1;

  // Of the curves' two variances. Each action's draw of them is its own, so a little goes far.
  static constexpr double kCorrectionShare = 0.1, kUntriedShare = 0.05;

  // An arm that is behind is played this many times as often as it is owed on average. Playing it
  // every time would hand it all the traffic while rewards are late.
  static constexpr double kCatchUp = 2, kMostForced = 0.25;

  bool underplayed(double weight) const {
    const Summary& summary = posterior_.summary();
    return weight * summary.rows() < fewest_plays_ * summary.weight();
  }

  const Posterior& posterior_;
  const Options& options_;
  Index offered_;
  double fewest_plays_ = 0, forced_chance_ = 0;
};

}  // namespace lmcts::online
