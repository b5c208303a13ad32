// How large the features' effects are, learned from the data by marginal likelihood.
//
// A scale is the prior variance of a feature's effect over a typical change in it, in units of the
// noise variance. Features share one scale, but one that stands out from the rest gets its own.
#pragma once

#include "online/algebra/rows.hpp"

namespace lmcts::online::dense {

// What one action's rows say about each effect t, with the other effects integrated out: the log
// likelihood pull·t − ½ precision·t². Both are zero for a feature that has never varied.
struct Evidence {
  Vector precision, pull;
};

class Scales {
 public:
  const Vector& of_features() const { return scales_; }

  void widen(Index dim);
  void reset(Index feature) { scales_[feature] = common_; }

  // One step toward the most probable scales. The evidence depends on the scales that it was found
  // under, so steps repeat. Returns the largest factor by which a scale moved.
  double fit(const std::vector<Evidence>& evidence, double rows);

  void archive(Archive& archive, Index dim);

 private:
  double fit_common(const std::vector<Evidence>& evidence, const Vector& standing_out, double rows);
  double expected() const;

  double common_ = 1, last_step_ = 1;
  Vector scales_;
  bool fitted_ = false;
};

}  // namespace lmcts::online::dense
