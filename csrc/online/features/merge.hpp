// How the schema takes a feature back, which every holder of earlier rows must follow.
#pragma once

#include "common/lanes.hpp"

namespace lmcts::online {

inline constexpr Index kNoFeature = -1;

// In all rows so far, the feature `from` is added to `into`, if there is one, and becomes `value`.
struct Merge {
  Index from = 0, into = kNoFeature;
  double value = 0;

  // The same merge, in rows that start with an intercept.
  Merge after_intercept() const { return {from + 1, into == kNoFeature ? into : into + 1, value}; }

  // For a row that is measured from an origin, which takes `value` upon itself.
  template <class T>
  void apply(T* features) const {
    if (into != kNoFeature) features[into] += features[from];
    features[from] = 0;
  }
};

}  // namespace lmcts::online
