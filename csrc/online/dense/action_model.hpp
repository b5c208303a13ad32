// The model behind `Bandit`: a linear posterior for each action, and perhaps curves on top.
#pragma once

#include "online/dense/exploration.hpp"
#include "online/forest/forest.hpp"
#include "online/policy/policy.hpp"

namespace lmcts::online::dense {

// Encoded contexts, (rows, dim), and the actions on offer in each.
struct Request {
  const double* contexts;
  Index rows;
  std::span<const Index> slots;
  const double* bonus = nullptr;  // (rows, slots), or null for none.
};

// Arguments are trusted, as for `Posterior`. Results count actions by their place in `slots`.
class ActionModel final : forest::BaseModel {
 public:
  ActionModel(const Options& options, bool curves, std::uint64_t seed);

  const Posterior& posterior() const { return posterior_; }
  bool has_curves() const { return forest_.has_value(); }
  void reseed(std::uint64_t seed) { stream_ = Stream(seed); }

  void widen(Index dim);
  void merge(const Merge& merge);
  void add_actions(Index count);
  // The last action takes its slot.
  void drop_action(Index slot);

  // If `poll` throws, part of the batch has been learned.
  void learn(const Batch& batch, const Poll& poll = kNoPoll);

  // (rows, k): for each context, the best actions under one fresh draw.
  void rank(const Request& request, Index k, Index* out, const Poll& poll = kNoPoll);

  // Writes (rows, slots) probabilities, and for each context an action drawn with them.
  void decide(const Request& request, Index draws, double floor, double* probabilities,
              Index* drawn, const Poll& poll = kNoPoll);

  // (rows, slots) mean rewards at the mode.
  void means(const Request& request, double* out, const Poll& poll = kNoPoll);

  // (rows, draws, slots) draws of the mean rewards from the posterior.
  void sample_means(const Request& request, Index draws, double* out, const Poll& poll = kNoPoll);

  // The members below are for explanations, and change no later choice.

  // (4, slots) for one context, at a temperature of 1: each linear predictor and its standard
  // deviation, then the curves' change to the mean reward and its standard deviation.
  void beliefs(const Request& request, double* out);

  // (4, actions): each action's rows, and their discounted weight, mean reward and squares about
  // it.
  void tallies(double* out);

  // Up to `count` contexts from the curves' sample, one after another. None if the curves say
  // nothing.
  Vector sample_contexts(Index count) const;

  void archive(Archive& archive);

 private:
  using Purpose = forest::Forest::Purpose;

  forest::Units units() const override;
  double noise_deviation() const override;
  double mean(const float* row, const forest::Sample::Entry& entry) override;
  double left_out_mean(const float* row, const forest::Sample::Entry& entry) override;

  bool forget_on_change(const Batch& batch, Index row, const Quadratic::Forecast& forecast);
  void to_rows(const double* context, double* row, double* scaled) const;
  void start_scores(const Request& request, double temperature);
  void finish_scores(const Request& request, Index i, const double* row, Purpose purpose);
  void draw_by_chain(const Request& request, bool only_winner);
  template <class Visit>
  void each_context(const Request& request, Purpose purpose, Index votes, const Poll& poll,
                    Visit visit);

  Posterior posterior_;
  std::optional<forest::Forest> forest_;
  Stream stream_;

  // Working space.
  Scores scores_;
  Policy policy_;
  Vector row_, scaled_, ceilings_;
  Rows whitened_;
  // An action's predictor in one context: its value at the mode, and the normal law of its draws.
  struct Predictor {
    double at_mode, skew, sd;
  };
  std::vector<Predictor> predictors_;
};

}  // namespace lmcts::online::dense
