// Langevin Monte Carlo on a sparse GLM posterior, one coordinate at a time.
//
// The target is exp(−L/(τσ²)), where L is the loss of the stored rows, plus a quadratic term in
// each feature for its prior and for the rows that have left the buffer. The chain is kept as
// θ = mode + σ·deviation. Updates move the mode by Newton steps, and both updates and draws move
// the deviation by Langevin steps, so a draw never changes a prediction.
//
// A step visits every stored row that has the feature. Each call grants a bounded number of visits,
// and a feature steps once its credit covers its column, so the mean cost of a round is flat. Speed
// is bound by cache misses on those visits.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "common/family.hpp"
#include "online/archive.hpp"
#include "online/sparse/buffer.hpp"
#include "online/sparse/features.hpp"
#include "online/sparse/rows.hpp"
#include "online/sparse/stream.hpp"

namespace lmcts::sparse {

inline constexpr Index kMaxRows = 10'000'000;

// What starting a step costs, in row visits.
inline constexpr Index kStepCost = 4;

struct Settings {
  Family family;
  double temperature;
  std::optional<double> ridge;           // Without it, the prior follows each feature's scale.
  std::optional<double> noise_variance;  // Without it, that of a gaussian model is estimated.
  bool intercept;
  std::uint32_t max_rows;
};

class Posterior {
 public:
  Posterior(const Settings& settings, std::uint64_t seed);

  // Restoring needs a new posterior, which then continues exactly where the saved one was.
  void archive(online::Archive& archive);

  // Learns from rows `first` up to `last`. Rewards and weights are indexed as the rows are.
  void learn(const Rows& rows, Index first, Index last, const double* rewards,
             const double* weights);

  // Sets the arms that `draw` and `predict` score, until the next `offer` or `learn`.
  void offer(const Rows& arms);
  // Each arm's linear predictor under a fresh draw, less the intercept, which all arms share.
  void draw(double* scores);
  // The best arm under a fresh draw, with ties broken at random.
  Index choose();
  // Each arm's mean reward at the mode.
  void predict(double* means);

  void reseed(std::uint64_t seed) { stream_ = Stream(seed); }
  Index observations() const { return totals_.observations; }
  Index stored_rows() const { return buffer_.size(); }
  double noise_variance() const;

 private:
  // Keys from dim up are not the user's. A column far from zero, such as a price, is nearly
  // parallel to the intercept, and steps on one coordinate cannot tell the two apart. So under the
  // default prior a column's own key has a 1 that marks it as present, and once it varies the key
  // with this bit has its distance from its first value.
  static constexpr std::uint32_t kIntercept = kMaxDim, kDistance = 0x80000000;

  struct Totals {
    Index observations = 0;
    double typical_weight = 0;
    double weight = 0;
    double row_size = 0;  // The mean number of entries.
    double reward_mean = 0, reward_squares = 0, error_squares = 0;
  };

  // A pass over all columns that takes many calls.
  struct Sweep {
    Index next = 0, credit = 0;
  };

  // A distinct feature of the arms on offer.
  struct Offered {
    std::uint32_t key;
    Feature* feature;  // Null if it has never been learned from.
    double scale;      // Its largest magnitude on offer.
    double theta;
  };

  // Scratch space, which is no part of the state.
  struct Offer {
    std::vector<Offered> features;
    std::vector<Entry> entries;  // Indexed into `features`.
    std::vector<std::size_t> ends;
    std::vector<std::uint32_t> table;
    std::vector<double> scores;
    std::vector<Column*> columns;  // Of those features that have one.
  };

  double prior_precision(std::uint32_t key, double scale) const;

  // archive.cpp
  // No column is longer than the buffer, so no credit that is left over can be much larger.
  Index most_credit() const { return Index{settings_.max_rows} + 1024; }
  void archive_features(online::Archive& archive);
  void archive_columns(online::Archive& archive);
  void archive_rows(online::Archive& archive);

  // steps.cpp
  enum class Move { kChain, kModeAndChain };
  template <class F, Move kMove>
  void step(Column& column);
  void step_due(Move move);
  bool mark_due(Sweep& sweep);

  // learning.cpp
  template <class F>
  void learn_row(std::span<const Entry> entries, double reward, double weight);
  void link_row(std::span<const Entry> entries, double weight);
  template <class F>
  void fold_oldest();
  void track_noise(double predictor, double reward, double weight);

  // drawing.cpp
  std::uint32_t offer_key(std::uint32_t key, int shift);
  void split_features(int shift);
  void step_offered(Index share);
  void score(double* scores) const;

  Settings settings_;
  Stream stream_;
  Features features_;
  Buffer buffer_;
  Totals totals_;
  Sweep update_sweep_, draw_sweep_;

  std::vector<Link> row_;  // Scratch: the row being learned.
  Offer offer_;
  std::vector<Column*> due_;  // Scratch: the columns to step next.
};

inline Posterior::Posterior(const Settings& settings, std::uint64_t seed)
    : settings_(settings), stream_(seed), buffer_(settings.max_rows) {}

inline double Posterior::prior_precision(std::uint32_t key, double scale) const {
  // A gaussian intercept is all but free, so that the rewards' level does not matter.
  if (key == kIntercept) return settings_.family == Family::kGaussian ? 1e-12 : 0.1;
  if (settings_.ridge) return *settings_.ridge;
  // However many features a row has, its predictor's prior deviation is about 1 in log odds, or
  // twice that of the noise.
  const double per_row = settings_.family == Family::kGaussian ? 0.25 : 1;
  return per_row * std::max(1.0, totals_.row_size) * scale * scale;
}

}  // namespace lmcts::sparse
