// What SparseLMCTS knows: one GLM for all arms, on rows that the caller has made.
#pragma once

#include <optional>

#include "online/policy/policy.hpp"
#include "online/sparse/chain.hpp"
#include "online/sparse/matrix.hpp"
#include "online/sparse/posterior.hpp"

namespace lmcts::online::sparse {

inline constexpr Index kMaxRows = 10'000'000;

struct Settings {
  Family family;
  double temperature;
  std::optional<double> ridge;           // Without it, the prior follows each feature's scale.
  std::optional<double> noise_variance;  // Without it, that of a gaussian model is estimated.
  bool intercept;
  Index max_rows;
};

class ArmModel {
 public:
  ArmModel(const Settings& settings, std::uint64_t seed);

  // Learns from rows `first` up to `last`. Rewards and weights are indexed as the rows are.
  void learn(const Matrix& rows, Index first, Index last, const double* rewards,
             const double* weights);

  // Sets the arms that the next three score, until the next `offer` or `learn`.
  void offer(const Matrix& arms);
  // Each arm's linear predictor under a fresh draw, less the intercept, which all arms share.
  void draw(double* scores);
  // The best arm under a fresh draw, with ties broken at random.
  Index choose();
  // Each arm's mean reward at the mode.
  void predict(double* means);

  void reseed(std::uint64_t seed) { stream_ = Stream(seed); }
  Index observations() const { return observations_; }
  Index stored_rows() const { return posterior_.store.size(); }
  double intercept() const;
  double noise_variance() const;

  // Restoring needs a new model, which then continues exactly where the saved one was.
  void archive(Archive& archive);

 private:
  // Keys from dim up are not the user's. A column far from zero, such as a price, is nearly
  // parallel to the intercept, which slows the solver and the chain. So under the default prior a
  // column's own key has a 1 that marks it as present, and once it varies the key with this bit has
  // its distance from its first value.
  static constexpr std::uint32_t kIntercept = kMaxDim, kDistance = 0x80000000;
  static constexpr std::uint32_t kUnlearned = 0xFFFFFFFF;

  // A distinct feature of the arms on offer.
  struct Offered {
    std::uint64_t key = 0;
    std::uint32_t index = kUnlearned;  // Of its weight.
    double origin = 0, theta = 0;
    double scale = 0;  // Its largest magnitude on offer.
  };

  double ridge_for(double scale) const;
  void follow_row_size(Index size, double weight);
  Row row_of(std::span<const NonZero> given, double reward, double weight);
  Store::Number& newest_like(const Row& row);
  void score(double* scores) const;
  void archive_entries(Archive& archive);

  Settings settings_;
  Posterior posterior_;
  Chain chain_;
  Stream stream_;
  Index observations_ = 0;
  // By a weight's index: its column's first value if it marks that as present, and otherwise 0.
  std::vector<double> origins_;
  // The mean number of non-zeros in a row, and the one that the priors were last scaled to.
  double row_size_ = 0, priors_row_size_ = 1;
  // By a hash of its entries. Now and then a twin is missed, which costs room and no accuracy.
  std::vector<Store::Number> newest_ = std::vector<Store::Number>(1 << 16);

  // The arms on offer. Their non-zeros are indexed into `offered_`.
  Keyed<Offered> offered_;
  std::vector<NonZero> uses_;
  std::vector<std::size_t> ends_;
  std::vector<std::pair<std::size_t, NonZero>> distances_;  // With their arms.
  std::vector<std::uint32_t> in_chain_;  // The indices of those weights that a stored row has.
  std::vector<double> deviations_;
  Scores scores_;
  Policy policy_;
};

}  // namespace lmcts::online::sparse
