// One row's loss, expanded to second order around a linear predictor.
#pragma once

#include <algorithm>

#include "common/family.hpp"

namespace lmcts::online {

struct Expansion {
  // Beyond these, sums of a poisson row's terms could overflow.
  static constexpr double kLowestPoint = -700, kHighestPoint = 300;

  double point = 0, mean = 0, curvature = 0;

  static Expansion at(Family family, double point) {
    point = std::clamp(point, kLowestPoint, kHighestPoint);
    return with_family(family, [point]<class F>(F) {
      const double mean = F::mean(point);
      return Expansion{point, mean, F::variance(mean)};
    });
  }

  // The expansion's gradient at z is curvature·z − pull(reward).
  double pull(double reward) const { return reward - mean + curvature * point; }

  // The true gradient at z less the expansion's.
  double remainder(Family family, double z) const {
    return at(family, z).mean - mean - curvature * (z - point);
  }

  // The point nearest to z that this expansion can vouch for. Newton's method can cycle on these
  // losses when it moves further, but far out in a flat tail it may take longer strides.
  double toward(double z) const {
    const double reach = curvature < 0.1 ? std::max(1.0, std::fabs(point) / 2) : 1;
    return std::clamp(z, point - reach, point + reach);
  }

  // At the most probable predictor, given this reward and a normal prior on the predictor.
  static Expansion at_mode(Family family, double reward, double prior_mean, double prior_variance) {
    Expansion here = at(family, prior_mean);
    double low = kLowestPoint, high = kHighestPoint;
    for (int turn = 0; turn < 500; ++turn) {
      const double gradient = here.point - prior_mean + prior_variance * (here.mean - reward);
      (gradient > 0 ? high : low) = here.point;
      const double next =
          here.toward(here.point - gradient / (1 + prior_variance * here.curvature));
      if (std::fabs(next - here.point) < 1e-3 || high - low < 1e-3) break;
      here = at(family, low < next && next < high ? next : (low + high) / 2);
    }
    return here;
  }
};

}  // namespace lmcts::online
