// The samplers on the CPU, for float and double. They check the values in their arrays, and throw
// std::invalid_argument or Divergence.
#pragma once

#include "common/request.hpp"

namespace lmcts {

// Returns the steps taken.
template <class T>
Index sample(const LinearRequest<T>& request);

struct GlmOutcome {
  Schedule schedule;
  // If the steps had a Metropolis test, the share of all chains' proposals that passed it.
  std::optional<double> acceptance;
};

template <class T>
GlmOutcome sample_glm(const GlmRequest<T>& request);

// θ = V⁻¹b + √τ·L⁻ᵀε, where V = LLᵀ and ε is the chain's noise for step 0.
template <class T>
void sample_cholesky(const LinearRequest<T>& request);

// Writes (steps, chains, dim) normals.
void write_noise(std::uint64_t seed, Index steps, Index chains, Index dim, double* out);

}  // namespace lmcts
