// How large effects are: a prior variance for each group of weights, learned by empirical Bayes.
//
// A weight t has the prior N(0, v), in units of the noise and over a typical change in its feature.
// With the other weights integrated out its log likelihood is b·t − ½ p·t², so a group's log
// marginal likelihood is
//
//     log m(v) = ½ Σ (v·b²/(1 + v·p) − log(1 + v·h))
//
// where h is the log likelihood's curvature at the mode. For gaussian rewards, p = h.
//
// Groups of one pool follow the exchangeable-nonexchangeable model (Neuenschwander et al. 2016):
// each has the pool's variance, or with a chance ε a variance of its own. So no amount of evidence
// about the others can make a group sure that its own effects are small, and a prior that is too
// narrow cannot confirm itself by ending the exploration that would refute it.
#pragma once

#include <array>
#include <span>

#include "online/algebra/rows.hpp"

namespace lmcts::online {

// One weight's p, b and h.
//
// For bernoulli and poisson rewards, p is the secant |g|/log(1 + |g|/h), where g is the log
// likelihood's slope at the mode. With k events where μ were expected, that puts the peak log(k/μ)
// away, as it is in the poisson likelihood. Taking p = h would put it k/μ − 1 away, so that one
// rare click would prove a huge effect. The logarithm in log m(v) keeps h, since p there would bias
// the learned variances downward.
struct Likelihood {
  double precision = 0, precision_times_mean = 0, curvature = precision;

  // From the slope and the curvature at a weight's mode. The feature changes by about `range`.
  static Likelihood at_mode(double mode, double slope, double curvature, bool gaussian,
                            double range = 1) {
    const double ratio = gaussian ? 0 : std::fabs(slope) * range / curvature;
    const double p = 0 < ratio && ratio < 1e100 ? curvature * ratio / std::log1p(ratio) : curvature;
    return {p, slope + p * mode, curvature};
  }

  // For what is left of the weight, where a part with this prior variance is integrated out.
  Likelihood beside(double variance) const {
    const double factor = 1 / (1 + variance * precision);
    return {factor * precision, factor * precision_times_mean,
            curvature / (1 + variance * curvature)};
  }
  // For the weight in units whose square is `unit`.
  Likelihood in_units(double unit) const {
    return {unit * precision, std::sqrt(unit) * precision_times_mean, unit * curvature};
  }
  // For the weight in units of the noise's standard deviation.
  Likelihood over_noise(double deviation) const {
    return {precision, precision_times_mean / deviation, curvature};
  }
};

// A group's marginal likelihood, on a grid of variances a factor of four apart.
class Evidence {
 public:
  static constexpr int kPoints = 16;
  static constexpr double kWidest = 64;
  static constexpr double variance_at(int point) { return kWidest / (Index{1} << 2 * point); }

  void add(const Likelihood& weight);

  double log_likelihood(int point) const;
  Index weights() const { return weights_; }
  double mean_precision() const { return weights_ > 0 ? precisions_ / weights_ : 0; }

 private:
  // The logarithms are taken of products of many factors, when those grow large.
  std::array<double, kPoints> sums_ = {}, products_ = ones();
  double precisions_ = 0;
  Index weights_ = 0;

  static constexpr std::array<double, kPoints> ones() {
    std::array<double, kPoints> values;
    values.fill(1);
    return values;
  }
};

// The variance for each group of one pool: groups that are thought alike until their evidence says
// otherwise. `expected` is each one's variance before any evidence.
//
// Draws are cooler than the posterior, so they would not reach an effect that the rows have not yet
// shown. Where a group's effects are well measured, a wider prior hardly changes their estimates,
// so it is multiplied by 1 + widening·(the share of a typical weight that the rows determine)⁴.
Vector fit_variances(std::span<const Evidence> groups, double expected, double widening = 16);

}  // namespace lmcts::online
