// The prior's loss: ½ Σ diagonal[j]·θ[j]² + ½ precision·(centre·θ − level)².
#pragma once

#include "online/algebra/rows.hpp"

namespace lmcts::online::dense {

struct PriorLoss {
  Vector diagonal, centre;
  double precision = 0, level = 0;

  // out += factor · (the gradient at θ), or without `affine`, factor · (the Hessian times θ).
  void add_gradient(double factor, const Vector& theta, bool affine, Vector& out) const {
    const double along = precision * (dot(centre, theta) - (affine ? level : 0));
    for (Index j = 0; j < ssize(out); ++j) {
      out[j] += factor * (diagonal[j] * theta[j] + along * centre[j]);
    }
  }

  // Coordinates that no row uses have a precision of 1, so that the whole matrix has a factor.
  void widen(Index stride) {
    diagonal.resize(stride, 1.0);
    centre.resize(stride);
  }

  void archive(Archive& archive, Index width) {
    archive.array("prior.diagonal", diagonal, width);
    archive.array("prior.centre", centre, width);
    archive.number("prior.precision", precision, 0);
    archive.number("prior.level", level);
    widen(padded(width));
  }
};

}  // namespace lmcts::online::dense
