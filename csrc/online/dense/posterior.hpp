// The linear model behind `LMCTS` (one head) and `Bandit` (one for each action). The heads share a
// summary of the data, the prior that follows it, and a noise level.
//
// Arguments are trusted: finite, within their family's range and of the right shape. Arrays are
// dense and row-major. One call at a time.
#pragma once

#include <span>

#include "online/dense/chain.hpp"
#include "online/dense/scales.hpp"
#include "online/dense/summary.hpp"
#include "online/rewards/change.hpp"

namespace lmcts::online::dense {

struct Batch {
  Index rows = 0;
  const double* features = nullptr;  // (rows, dim).
  const double* rewards = nullptr;
  const double* weights = nullptr;  // Null for ones.
  const Index* heads = nullptr;     // Null for head 0.

  double weight(Index row) const { return weights ? weights[row] : 1; }
  Index head(Index row) const { return heads ? heads[row] : 0; }
};

struct Head {
  Target target;
  Chain chain = {};
  ChangeDetector changes = {};
};

class Posterior {
 public:
  // Bernoulli and poisson heads keep this many bytes of rows between them.
  static constexpr Index kMostBytesKept = Index{128} << 20;

  Posterior(const Options& options, Index dim, Index heads);

  const Options& options() const { return options_; }
  const Summary& summary() const { return summary_; }
  Index dim() const { return summary_.dim(); }
  Index heads() const { return ssize(heads_); }
  Index observations() const { return observations_; }

  // New features were zero in every row so far.
  void widen(Index dim);
  void merge(const Merge& merge);
  void add_heads(Index count);
  // The last head takes its place.
  void drop_head(Index slot);

  // Learns one row of a batch, and returns its linear predictor's forecast from before.
  Quadratic::Forecast learn(const Batch& batch, Index row, const Poll& poll = kNoPoll);

  // For discount="auto", after `learn`: if the rewards have changed, this forgets the earlier rows
  // and returns true. A model on top of this one gives its `correction` of the forecast's mean, and
  // the `tolerance` for that correction's bias.
  bool forget_on_change(const Batch& batch, Index row, const Quadratic::Forecast& forecast,
                        double correction = 0, double tolerance = 0);

  // Does the work that the members above left. The members below need it done. If `poll` throws,
  // nothing is lost.
  void prepare(const Poll& poll = kNoPoll);

  // Actions with no rows share one head, so that they take no memory.
  Head& head(Index slot) { return heads_[slot] ? *heads_[slot] : *blank_; }

  // Of all rewards, and of one head's: the shared one, or its own if that is larger.
  double noise_variance() const { return noise_variance_; }
  double noise_variance(const Target& target) const;

  // The root mean square effect of the features that have varied, if some have not.
  double typical_effect() const { return typical_effect_; }

  // The mean reward at a linear predictor.
  double mean_at(double predictor) const;

  void archive(Archive& archive);

 private:
  template <class Visit>
  void each_head(Visit visit);
  Head blank_head() const;
  Index rows_kept() const;
  void reshape_heads();
  void discount(double factor);
  void renew_prior(bool at_once);
  void give_scale(Index feature);
  void prepare_heads(double& budget, const Poll& poll);
  void spread_prior(double& budget, const Poll& poll);
  void estimate_noise();
  double fit_scales();

  Options options_;
  Summary summary_;
  Scales scales_;
  PriorLoss prior_;
  std::vector<std::optional<Head>> heads_;
  std::optional<Head> blank_;  // While some action has no rows.
  ChangeDetector level_changes_, contrast_changes_;
  Index observations_ = 0, unprepared_rows_ = 0;
  Index next_to_renew_ = 0, heads_to_renew_ = 0;
  double noise_variance_ = 1, typical_effect_ = 0, prepared_squares_ = 0;
  bool prior_due_ = false, prepared_ = false;

  Vector row_;  // Working space.
};

}  // namespace lmcts::online::dense
