// A GLM's normal prior, in host memory. Its loss is ½·Σ ridgeⱼ·(θⱼ − meanⱼ)².
#pragma once

#include <algorithm>
#include <vector>

#include "common/values.hpp"

namespace lmcts {

struct GlmPrior {
  std::vector<double> ridge, mean;
  double weakest, strongest;

  // `ridges`, unless null, stands in for `common_ridge`. Null `means` are zeros.
  template <class T>
  GlmPrior(Index dim, double common_ridge, const T* ridges, const T* means)
      : ridge(dim, common_ridge), mean(dim) {
    if (ridges) {
      if (const T* bad = find_outside(ridges, dim, std::numeric_limits<T>::denorm_min())) {
        refuse("ridge holds " + show(*bad),
               std::string("finite ") + kTypeName<T> + " numbers above 0");
      }
      std::copy_n(ridges, dim, ridge.begin());
    }
    if (means) {
      check_finite("prior_mean", means, dim);
      std::copy_n(means, dim, mean.begin());
    }
    weakest = *std::min_element(ridge.begin(), ridge.end());
    strongest = *std::max_element(ridge.begin(), ridge.end());
  }

  Index dim() const { return std::ssize(ridge); }

  double loss_at_zero() const {
    double total = 0;
    for (Index j = 0; j < dim(); ++j) total += ridge[j] * mean[j] * mean[j] / 2;
    return total;
  }
};

}  // namespace lmcts
