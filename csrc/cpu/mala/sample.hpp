// Exact draws of a GLM, by Metropolis-adjusted steps on all its rows.
#pragma once

#include "common/glm_prior.hpp"
#include "cpu/kernels.hpp"

namespace lmcts {

// The request's values have been checked. The step size is in whitened units. It chooses no arms.
template <class T>
GlmOutcome sample_mala(const GlmRequest<T>& request, const GlmPrior& prior);

}  // namespace lmcts
