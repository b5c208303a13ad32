// A generalised linear posterior for each action, and perhaps a forest that corrects it: from a
// context to its score distribution.
#pragma once

#include "online/dense/posterior.hpp"
#include "online/forest/forest.hpp"

namespace lmcts::online::dense {

// Encoded contexts, (rows, dim), and the actions on offer in each.
struct Request {
  const double* contexts;
  Index rows;
  std::span<const Index> slots;
  const double* bonus = nullptr;  // (rows, slots), or null for none.
};

// Arguments are trusted, as for `Posterior`. Scores count actions by their place in `slots`.
class ActionRegression final : forest::BaseModel {
 public:
  using Purpose = forest::Forest::Purpose;

  ActionRegression(const Options& options, bool curves, Index dim, Index actions);

  Posterior& posterior() { return posterior_; }
  const Posterior& posterior() const { return posterior_; }
  const std::optional<forest::Forest>& forest() const { return forest_; }

  void widen(Index dim);
  void merge(const Merge& merge);
  void add_actions(Index count);
  void drop_action(Index slot);
  void learn(const Batch& batch, Stream& stream, const Poll& poll);
  void drop_rows_before(Index number);

  // The members below fill these, and need the posterior prepared.
  Scores& scores() { return scores_; }

  // The means at the mode, with no spread.
  void score_mode(const double* context, std::span<const Index> slots);

  // One draw by each action's chain. After the first call the means are at the mode, and the caller
  // may add to the scores. If only the winner is wanted, only those in the race then run.
  void start_draw(const double* context, std::span<const Index> slots);
  void finish_draw(std::span<const Index> slots, bool only_winner, Stream& stream);

  // Calls `visit(i)` with the scores of each context. A predictor is one number, so where many
  // draws are needed they come from the normal law with the target's curvature. With `votes` to pay
  // for it, that law has the chain's mean, and otherwise the mode.
  void each_context(const Request& request, Purpose purpose, Index votes, Stream& stream,
                    const Poll& poll, const std::function<void(Index)>& visit);

  void archive(Archive& archive);

 private:
  forest::Units units() const override;
  double noise_deviation() const override;
  double mean(const float* row, const forest::Sample::Entry& entry) override;
  double left_out_mean(const float* row, const forest::Sample::Entry& entry) override;

  bool adapt_discount(const Batch& batch, Index row, const Quadratic::Forecast& forecast);
  void to_rows(const double* context, double* row, double* scaled) const;
  double leverage(const Quadratic& fit, double predictor, const double* whitened) const;
  void start_scores(std::span<const Index> slots, double temperature);
  void correct(const double* row, std::span<const Index> slots, Purpose purpose);

  Posterior posterior_;
  std::optional<forest::Forest> forest_;

  // Working space.
  Scores scores_;
  Vector row_, scaled_, deviations_, ceilings_;
  std::vector<Index> racing_;
  Rows rows_, scaled_rows_, whitened_;
  struct Predictor {
    double at_mode, skew, sd,
        leverage;  // The skew is the mean less the mode, at a temperature of 1.
  };
  std::vector<Predictor> predictors_;
};

}  // namespace lmcts::online::dense
