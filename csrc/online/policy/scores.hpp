// The score distribution: what a posterior knows about the actions on offer in one request. It is
// all that the policy sees.
//
// With independent standard normals ε, η and ζ, and T the temperature, a draw of action a is
//
//     predictor  zₐ = meanₐ + √T·(Σₖ loadingₐₖ·εₖ + sdₐ·ηₐ)
//     score      sₐ = g(zₐ) + shiftₐ + √T·shift_sdₐ·ζₐ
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

  // One number for each action. All but `mean` may be empty, for zeros.
  Vector mean, sd;
  Vector shift, shift_sd;  // In the rewards' units: the forest's correction, and any bonus.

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

  // Where actions are owed plays (forced_plays.hpp): the rows learned, and how many of them an
  // action's estimate rests on.
  double rows = 0;
  std::function<double(Index action)> plays;

  Index size() const { return std::ssize(mean); }

  // Starts a request with no actions, and keeps the memory.
  void reset(Family of_rewards, double of_draws, double of_gaussian = 0) {
    family = of_rewards;
    temperature = of_draws;
    origin = of_gaussian;
    for (Vector* column : {&mean, &sd, &shift, &shift_sd}) column->clear();
    loadings.clear();
    loading_ends.clear();
    shared_noises = 0;
    draw_shared = nullptr;
    plays = nullptr;
  }

  // One number for each action, or null for none.
  void add_bonus(const double* bonus) {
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

  // An action's mean reward with no noise drawn, or with the given score. Within the family's
  // range.
  double reward(Index action) const {
    return reward_at(link(mean[action]) + (shift.empty() ? 0 : shift[action]));
  }
  double reward_at(double score) const {
    const FamilyFacts range = facts(family);
    return std::clamp(origin + score, range.lowest_reward, range.highest_reward);
  }
};

}  // namespace lmcts::online
