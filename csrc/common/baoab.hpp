// One step of underdamped Langevin dynamics, for the CPU and the GPU alike:
//
//     θ⁺ = θ − α·∇L(θ) + β·(θ − θ⁻) + s·(εₖ + εₖ₋₁),   s = sqrt(α·(1 − β)·τ/2).
//
// This is the BAOAB splitting of Leimkuhler and Matthews (2013), whose stationary law on a Gaussian
// target is exact for any stable α and β. The terms from the step before are carried as
//
//     c·p = β·(θ − θ⁻) + s·εₖ₋₁,   c = sqrt(α·(1 + β)/2).
//
// The momentum p then has variance τ whatever α and β are, so a chain can go on under new ones.
#pragma once

#include "common/lanes.hpp"

namespace lmcts {

// α and β are those of Polyak's heavy ball (1964) for curvatures from `low` to `high`. They shrink
// an error by the same factor, ρ = √β, throughout that range.
struct HeavyBall {
  // Errors first grow at `high` itself, and beyond it they diverge. A measured curvature may be 10%
  // short, so `high` lies this much above the one that a step size stands for, 1/(2·step_size).
  static constexpr double kMargin = 1.15;

  double alpha, rho;

  LMCTS_INLINE static double high(double step_size) { return kMargin / (2 * step_size); }

  LMCTS_INLINE HeavyBall(double step_size, double low) {
    // The cap keeps ρ above zero.
    const double root = std::sqrt(std::fmin(low / high(step_size), 0.8));
    alpha = 4 / ((1 + root) * (1 + root)) / high(step_size);
    rho = (1 - root) / (1 + root);
  }
};

template <class T>
struct Baoab {
  T alpha, s, c, beta_over_c, s_over_c;

  static Baoab of(const HeavyBall& ball, double temperature) {
    const double beta = ball.rho * ball.rho, c = std::sqrt(ball.alpha * (1 + beta) / 2);
    const double s = std::sqrt(ball.alpha * (1 - beta) * temperature / 2);
    return {T(ball.alpha), T(s), T(c), T(beta / T(c)), T(s / T(c))};
  }

  // Returns θ⁺ and advances p. V is a number or a SIMD vector.
  template <class V>
  LMCTS_INLINE V operator()(V theta, V& p, V gradient, V noise) const {
    const V move = (c * p + s * noise) - alpha * gradient;
    p = beta_over_c * move + s_over_c * noise;
    return theta + move;
  }
};

}  // namespace lmcts
