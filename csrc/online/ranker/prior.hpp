// Gives each pair of columns a prior variance from prior/variances.hpp, which switches off the
// crosses that tell nothing.
//
// Variances are in log odds, or relative to the noise's. The pairs form three pools: the context's
// own effects, the item's own, and the crosses. A pair that is new has its pool's level.
#pragma once

#include "online/prior/variances.hpp"
#include "online/ranker/crosses.hpp"

namespace lmcts::online::ranker {

// What the rows say of a weight.
inline Likelihood likelihood_of(const sparse::Weight& weight, Family family) {
  return Likelihood::at_mode(weight.theta, weight.ridge * weight.theta, weight.precision,
                             facts(family).quadratic());
}

class Prior {
 public:
  explicit Prior(Family family = Family::kGaussian);

  Family family() const { return family_; }
  double precision(Pair pair) const { return precisions_[pair]; }

  // One round of empirical Bayes. Returns the largest change in a log variance.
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
  double inherited(Pair pair) const;

  Family family_;
  std::array<double, kPools> levels_;
  std::vector<Fitted> fitted_;  // In order of their pairs.
  std::vector<double> precisions_;
};

}  // namespace lmcts::online::ranker
