// The mode of a GLM posterior, by Newton's method with conjugate gradients.
#pragma once

#include <algorithm>
#include <limits>
#include <vector>

#include "common/family.hpp"
#include "common/glm_prior.hpp"
#include "common/lanczos.hpp"

namespace lmcts {

// Sums over the rows of aᵢ = cᵢ·‖xᵢ‖², where cᵢ = wᵢ·variance(mean(zᵢ)) is a row's curvature.
struct RowCurvature {
  double sum = 0, sum_of_squares = 0;
  double longest_square = 0;  // The largest ‖xᵢ‖² of a row that has weight.
};

// The rows' part of the loss, with no prior, as a device computes it. It stands at a point θ, where
// the predictors are zᵢ = xᵢ·θ + offsetᵢ. Before its first move they are all zero. Vectors are
// `dim` numbers in host memory.
template <class T>
class GlmLoss {
 public:
  virtual ~GlmLoss() = default;
  // Moves to `theta`, and writes Σ wᵢ·(mean(zᵢ) − rᵢ)·xᵢ, which may overflow.
  virtual void move_to(const T* theta, T* gradient) = 0;
  // Writes Σ cᵢ·(xᵢ·direction)·xᵢ.
  virtual void curve(const T* direction, T* product) = 0;
  virtual RowCurvature row_curvature() = 0;
  // Σ wᵢ·(rᵢ − mean(offsetᵢ))² / variance(mean(0)), about how far the loss can fall from θ = 0.
  virtual double misfit() = 0;
};

// The whole loss's Hessian, at the point where `loss` stands, as a `multiply` for Lanczos.
template <class T>
auto hessian_of(GlmLoss<T>& loss, const GlmPrior& prior) {
  return [&loss, &prior](const T* direction, T* product) {
    loss.curve(direction, product);
    for (Index i = 0; i < prior.dim(); ++i) product[i] += prior.ridge[i] * direction[i];
  };
}

namespace detail {

// Solves Hessian·move = −gradient, until the residual has shrunk a hundredfold.
template <class T, class Hessian>
std::vector<T> newton_move(const Hessian& hessian, const std::vector<T>& gradient) {
  const Index dim = gradient.size();
  // Working at length 1 keeps the products within T's range.
  const double size = length(gradient.data(), dim);
  std::vector<T> move(dim), residual(dim), product(dim);
  if (!(size > 0)) return move;
  for (Index i = 0; i < dim; ++i) residual[i] = -gradient[i] / size;
  std::vector<T> direction = residual;
  double left = 1;
  for (Index iteration = 0; iteration < std::min<Index>(4 * dim, 1000) && left > 1e-4;
       ++iteration) {
    hessian(direction.data(), product.data());
    const double step = left / inner_product(direction.data(), product.data(), dim);
    if (!(step > 0 && step < kInfinity)) break;
    for (Index i = 0; i < dim; ++i) {
      move[i] += step * size * direction[i];
      residual[i] -= step * product[i];
    }
    const double before = std::exchange(left, inner_product(residual.data(), residual.data(), dim));
    for (Index i = 0; i < dim; ++i) direction[i] = residual[i] + left / before * direction[i];
  }
  return move;
}

}  // namespace detail

// Searches from zero, or from `guess` if there is one and the gradient is shorter there, until an
// iteration gains less than `tolerance`. Leaves `loss` standing at the mode.
template <class T>
std::vector<T> find_mode(GlmLoss<T>& loss, const GlmPrior& prior, double tolerance = 1e-8,
                         std::vector<T> guess = {}) {
  const Index dim = prior.dim();
  std::vector<T> theta(dim), trial(dim), gradient(dim), move(dim);
  // Moves to θ + share·move, and returns the loss's slope along `move` there.
  const auto slope_at = [&](double share) {
    for (Index i = 0; i < dim; ++i) trial[i] = theta[i] + share * move[i];
    loss.move_to(trial.data(), gradient.data());
    for (Index i = 0; i < dim; ++i) gradient[i] += prior.ridge[i] * (trial[i] - prior.mean[i]);
    const double slope = inner_product(gradient.data(), move.data(), dim);
    return std::isfinite(slope) ? slope : kInfinity;
  };
  slope_at(0);
  if (!guess.empty()) {
    const double at_zero = length(gradient.data(), dim);
    theta.swap(guess);
    slope_at(0);
    if (!(length(gradient.data(), dim) < at_zero)) {
      theta.swap(guess);
      slope_at(0);
    }
  }
  double last_gain = kInfinity;
  for (int iteration = 0; iteration < 100; ++iteration) {
    move = detail::newton_move(hessian_of(loss, prior), gradient);
    const double gain = -inner_product(gradient.data(), move.data(), dim);
    if (!(gain > 0 && gain < kInfinity)) break;
    // The loss is convex, so it has fallen if the slopes half way and at the end sum to below zero.
    double share = 1;
    for (double slope = slope_at(share); slope > 0 && share > 1e-60; share /= 2) {
      const double half_way = slope_at(share / 2);
      if (half_way + slope <= 0) {
        slope_at(share);
        break;
      }
      slope = half_way;
    }
    theta = trial;
    const double rounding = 8 * std::numeric_limits<T>::epsilon() * length(theta.data(), dim);
    const bool stalled =
        share * length(move.data(), dim) <= rounding || (gain < 1e-2 && gain > 0.9 * last_gain);
    if (gain < tolerance || stalled) break;
    last_gain = gain;
  }
  return theta;
}

}  // namespace lmcts
