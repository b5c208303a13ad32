// Factoring the Hessian afresh, a panel of rows at a time, so that many updates can share the cost.
#pragma once

#include "online/dense/prior_loss.hpp"
#include "online/dense/sums.hpp"

namespace lmcts::online::dense {

// The Hessian is decay·(the sums' matrix) + (the prior's). The sums must not be flushed meanwhile.
struct Renewal {
  PriorLoss prior;
  double decay = 1;
  Rows inverse_factor = Rows(ssize(prior.diagonal));  // Its rows so far.

  // Rows may be so collinear, and so heavy, that the prior is lost in their rounding. Then all but
  // the diagonal is damped until the matrix has a factor.
  double damping = 0;

  Index stride() const { return inverse_factor.stride(); }
  bool done() const { return inverse_factor.size() == stride(); }

  // Returns the work that it took, in multiplications.
  double advance(const Sums& sums) {
    const Index first = inverse_factor.size();
    const bool small = stride() <= kLargestPanel;
    Rows panel(stride(), std::min(small ? kLargestPanel : kLargestPanel / 2, stride() - first));
    const double kept = std::max(0.0, 1 - damping), rows = panel.size();
    for (Index i = first; i < first + panel.size(); ++i) {
      const double *summed = sums.matrix()[i], along = prior.precision * prior.centre[i];
      double* row = panel[i - first];
      for (Index j = 0; j < i; ++j) row[j] = kept * (decay * summed[j] + along * prior.centre[j]);
      row[i] = std::max(decay * summed[i], 0.0) + along * prior.centre[i] + prior.diagonal[i];
    }
    if (!small) inverse_factor.reserve(stride());
    if (!extend_inverse_factor(inverse_factor, std::move(panel))) {
      damping = std::max(1e-14, 10 * damping);
      if (damping > 20) throw Divergence("the rows' sums have overflowed; scale the data down");
      inverse_factor.resize(0);
    }
    return rows * (first + rows) * (first + rows);
  }
};

}  // namespace lmcts::online::dense
