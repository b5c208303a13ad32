// The model behind `LMCTS`: one posterior, which scores arms by their own features.
#pragma once

#include "online/dense/posterior.hpp"
#include "online/policy/policy.hpp"

namespace lmcts::online::dense {

// The arms on offer in one request.
struct Arms {
  const double* features;  // (count, dim).
  Index count;
  const double* bonus = nullptr;  // One for each, or null for none.
};

// Arguments are trusted, as for `Posterior`.
class ArmModel {
 public:
  ArmModel(const Options& options, Index dim, std::uint64_t seed);

  const Posterior& posterior() const { return posterior_; }
  Index observations() const { return posterior_.observations(); }
  void reseed(std::uint64_t seed) { stream_ = Stream(seed); }

  // If `poll` throws, part of the batch has been learned.
  void learn(const Batch& batch, const Poll& poll = kNoPoll);

  // The best k arms under one fresh draw, best first.
  void rank(const Arms& arms, Index k, Index* out);

  // Writes each arm's probability, and returns an arm that was drawn with it.
  Index decide(const Arms& arms, Index draws, double floor, double* probabilities,
               const Poll& poll = kNoPoll);

  // Each arm's mean reward at the mode.
  void means(const Arms& arms, double* out);

  // Draws of the coefficients in the user's units, the intercept last.
  void sample(Index count, double temperature, double* out, const Poll& poll = kNoPoll);

  void archive(Archive& archive);

 private:
  void draw_theta(double deviation);
  double reach() const;
  double temperature(const Arms& arms);
  void score(const Arms& arms, double temperature);
  double leverage(const double* arm);
  void draw_deviations(const Arms& arms, double deviation, Rows& out);

  Posterior posterior_;
  Stream stream_;

  // Working space.
  Scores scores_;
  Policy policy_;
  Vector point_, theta_, row_, whitened_;
  Rows changes_;
};

}  // namespace lmcts::online::dense
