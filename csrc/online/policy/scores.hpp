// The score distribution: what a posterior knows about the actions on offer in one request. It is
// all that the policy sees.
//
// With independent standard normals ε, η and ζ, and T the temperature, a draw of action a is
//
//     predictor  zₐ = meanₐ + √T·(Σₖ loadingₐₖ·εₖ + sdₐ·ηₐ)
//     score      sₐ = factorₐ·g(zₐ) + shiftₐ + √T·shift_sdₐ·ζₐ
//
// where g is the family's mean function. So the spreads below are the posterior's own, at T = 1.
#pragma once

#include <functional>
#include <span>

#include "common/family.hpp"
#include "online/algebra/rows.hpp"

namespace lmcts::online {

struct Scores {
  Family family = Family::kGaussian;
  double temperature = 1;
  double origin = 0;  // What gaussian rewards are measured from. It changes no choice.
  double lowest = -kInfinity, highest = kInfinity;  // Of a mean reward.

  // One number for each action. All but `mean` may be empty, for zeros.
  Vector mean, sd;
  Vector shift, shift_sd;  // In the rewards' units: the forest's correction, and any bonus.
  Vector factor;  // Empty for ones. It needs `shift`, and is for rewards/two_parts.hpp to set.

  // Action a has the loadings from loading_ends[a − 1] up to loading_ends[a], if there are any.
  struct Loading {
    Index noise;  // Below `shared_noises`.
    double size;
  };
  std::vector<Loading> loadings;
  std::vector<std::size_t> loading_ends;
  Index shared_noises = 0;

  // For shared noise that a posterior draws itself, as a chain does. It writes that part of action
  // a's predictor, at the temperature, to the first `draws` numbers of out[a]. The rest of the row
  // may be given any finite values.
  std::function<void(Index draws, Rows& out)> draw_shared;

  // For forced_plays.hpp. No action is owed any unless `plays` is set.
  double rows = 0;                            // All that were learned.
  std::function<double(Index action)> plays;  // How many of them an action's estimate rests on.
  std::function<bool(Index action)> steady;   // Whether its rewards have hardly varied. Optional.
  bool first_plays = false, long_tails = true;
  double reward_deviation = 0;  // The standard deviation of all rewards.
  const double* bonus = nullptr;

  Index size() const { return std::ssize(mean); }

  // Starts a request with no actions, and keeps the memory.
  void reset(Family of_rewards, double of_draws, double of_gaussian = 0) {
    family = of_rewards;
    temperature = of_draws;
    origin = of_gaussian;
    lowest = facts(family).lowest_reward;
    highest = facts(family).highest_reward;
    for (Vector* column : {&mean, &sd, &shift, &shift_sd, &factor}) column->clear();
    loadings.clear();
    loading_ends.clear();
    shared_noises = 0;
    draw_shared = nullptr;
    plays = nullptr;
    steady = nullptr;
    first_plays = false;
    long_tails = true;
    bonus = nullptr;
  }

  // One number for each action, or null for none. It comes last, and must outlive the choice.
  void add_bonus(const double* added) {
    bonus = added;
    if (!bonus) return;
    shift.resize(size());
    for (Index a = 0; a < size(); ++a) shift[a] += bonus[a];
  }

  std::span<const Loading> loadings_of(Index action) const {
    if (loading_ends.empty()) return {};
    const std::size_t first = action > 0 ? loading_ends[action - 1] : 0;
    return std::span(loadings).subspan(first, loading_ends[action] - first);
  }

  // Of an action's predictor at T = 1, without the part that `draw_shared` gives.
  double variance(Index action) const {
    double total = sd.empty() ? 0 : sd[action] * sd[action];
    for (const Loading& loading : loadings_of(action)) total += loading.size * loading.size;
    return total;
  }

  // g(predictor), kept finite.
  double link(double predictor) const {
    if (facts(family).quadratic()) return predictor;
    return with_family(family, [&]<class F>(F) {
      return F::mean(std::clamp(predictor, -kHighestPredictor, kHighestPredictor));
    });
  }
  static constexpr double kHighestPredictor = 300;

  // An action's score at a predictor, with no noise on its shift.
  double score_at(Index action, double predictor) const {
    return (factor.empty() ? 1 : factor[action]) * link(predictor) +
           (shift.empty() ? 0 : shift[action]);
  }

  // An action's mean reward with no noise drawn, and that which a score stands for.
  double reward(Index action) const { return reward_at(score_at(action, mean[action])); }
  double reward_at(double score) const { return std::clamp(origin + score, lowest, highest); }

  // Where nothing is added to the mean rewards, the predictors have their order and stand for them.
  bool needs_link() const { return !facts(family).quadratic() && !shift.empty(); }

  // The scores within so many standard deviations of an action's draws, if its predictor has this
  // `deviation`. At 4, two actions whose ranges do not meet trade places once in 30,000 draws or
  // less.
  std::pair<double, double> range(Index action, double deviation, double deviations = 4) const {
    const double width = deviations * std::sqrt(temperature);
    double low = mean[action] - width * deviation, high = mean[action] + width * deviation;
    if (shift.empty()) return {low, high};
    low = score_at(action, low);
    high = score_at(action, high);
    const double beyond = shift_sd.empty() ? 0 : width * shift_sd[action];
    return {std::min(low, high) - beyond, std::max(low, high) + beyond};
  }
};

}  // namespace lmcts::online
