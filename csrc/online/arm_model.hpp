// The model behind `LMCTS`: one posterior, which scores arms by their own features.
#pragma once

#include "online/samplers/exploration.hpp"
#include "online/samplers/selection.hpp"

namespace lmcts::online {

// `arms` is (count, dim). Arguments are trusted, as for `Posterior`.
class ArmModel {
 public:
  ArmModel(const Options& options, Index dim, std::uint64_t seed);

  const Posterior& posterior() const { return posterior_; }
  void reseed(std::uint64_t seed) { stream_ = Stream(seed); }

  // If `poll` throws, part of the batch has been learned.
  void learn(const Batch& batch, const Poll& poll = kNoPoll);

  // The best k arms under one fresh draw, best first.
  void rank(const double* arms, Index count, Index k, Index* out);

  // Writes each arm's probability, and returns an arm that was drawn with it.
  Index decide(const double* arms, Index count, Index draws, double floor, double* probabilities,
               const Poll& poll = kNoPoll);

  // Each arm's mean reward at the mode.
  void means(const double* arms, Index count, double* out);

  // Draws of the coefficients in the user's units, the intercept last.
  void sample(Index count, double temperature, double* out, const Poll& poll = kNoPoll);

  void archive(Archive& archive);

 private:
  void draw_theta(double deviation);
  void score(const double* arms, Index count, const Exploration& exploration);
  double weight_behind(const double* arm);
  void draw_normal_changes(const double* arms, Index count, Index draws, double deviation,
                           double reach);

  Posterior posterior_;
  Stream stream_;

  // Working space.
  Vector point_, theta_, row_, whitened_, scores_;
  Rows changes_, votes_;
};

}  // namespace lmcts::online
