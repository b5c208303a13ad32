// The samplers on the CPU, for float and double. They check the values in their arrays, and throw
// std::invalid_argument or Divergence.
#pragma once

#include "common/request.hpp"

namespace lmcts {

// Returns the steps taken.
template <class T>
Index sample(const LinearRequest<T>& request);

template <class T>
Schedule sample_glm(const GlmRequest<T>& request);

struct MalaOutcome {
  Schedule schedule;  // Its step size is in whitened units.
  double acceptance;  // The share of all chains' proposals that were accepted.
};

// Exact draws of a GLM, by Metropolis-adjusted steps. The request has no minibatches.
template <class T>
MalaOutcome sample_mala(const GlmRequest<T>& request);

// θ = V⁻¹b + √τ·L⁻ᵀε, where V = LLᵀ and ε is the chain's noise for step 0.
template <class T>
void sample_cholesky(const LinearRequest<T>& request);

// Writes (steps, chains, dim) normals.
void write_noise(std::uint64_t seed, Index steps, Index chains, Index dim, double* out);

}  // namespace lmcts
