// A prior variance for each pair of columns, learned from the weights by empirical Bayes. It
// switches off the crosses that tell nothing.
//
// Variances are in log odds, or relative to the noise's. Their logarithms scatter about the level
// of their pool: the context's own effects, the item's own, or the crosses.
#pragma once

#include "online/ranker/crosses.hpp"

namespace lmcts::online::ranker {

class Prior {
 public:
  explicit Prior(Family family = Family::kGaussian);

  double precision(Pair pair) const { return precisions_[pair]; }

  // One step up the marginal likelihood. Returns the largest change in a log variance.
  double fit(std::span<const sparse::Weight> weights, double noise_variance, double unit);

  void archive(Archive& archive);

 private:
  enum Pool { kContext, kItem, kCross, kPools };
  static Pool pool_of(Pair pair);

  struct Fitted {
    Pair pair = 0;
    double log_variance = 0;
  };

  void set_precisions();

  double intercept_precision_;
  std::array<double, kPools> levels_;
  std::vector<Fitted> fitted_;  // In order of their pairs.
  std::vector<double> precisions_;
};

}  // namespace lmcts::online::ranker
