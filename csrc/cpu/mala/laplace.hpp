// A GLM posterior's mode and its curvature there, in float64. They define the whitened coordinates
// u, with θ = mode + W·u, in which Laplace's approximation is the standard normal.
#pragma once

#include <vector>

#include "common/glm_prior.hpp"
#include "common/request.hpp"

namespace lmcts {

struct Laplace {
  Index dim;
  std::vector<double> mode;
  std::vector<double> basis;  // W: (dim, dim), upper triangular.
  // The prior's loss over the temperature is ½·uᵀ·prior_curvature·u + prior_slope·u + a constant.
  std::vector<double> prior_curvature, prior_slope;
  // Near the mode, rounding moves the loss by at most about this times a type's epsilon.
  double loss_size;
  // No whitened entry of X, and no weight over the temperature, is larger.
  double largest_number;

  template <class S, class T>
  void to_theta(const S* u, T* theta) const {
    for (Index i = 0; i < dim; ++i) {
      double shift = 0;
      for (Index j = i; j < dim; ++j) shift += basis[i * dim + j] * u[j];
      theta[i] = mode[i] + shift;
    }
  }

  template <class T>
  std::vector<double> to_whitened(const T* theta) const {
    std::vector<double> u(dim);
    for (Index i = dim - 1; i >= 0; --i) {
      double shift = theta[i] - mode[i];
      for (Index j = i + 1; j < dim; ++j) shift -= basis[i * dim + j] * u[j];
      u[i] = shift / basis[i * dim + i];
    }
    return u;
  }
};

// The search begins at zero, or at `guess` if there is one and the loss is lower there. At a
// temperature of 0 only the mode means anything.
template <class T>
Laplace fit_laplace(const GlmRequest<T>& request, const GlmPrior& prior,
                    const std::vector<double>& guess);

// Writes X·W beside the predictors at the mode as (rows, dim + 1), so that a predictor is a row
// times (u, 1). Returns an estimate of the posterior's mean, in whitened coordinates.
template <class T, class S>
std::vector<double> whiten_rows(const GlmRequest<T>& request, const Laplace& laplace, S* whitened);

}  // namespace lmcts
