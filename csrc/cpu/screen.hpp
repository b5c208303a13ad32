// The checks of common/values.hpp, at vector speed and in pieces that can be interrupted.
#pragma once

#include "common/request.hpp"
#include "cpu/simd.hpp"

namespace lmcts {

// It is finite only if every value is.
template <class T>
T sum_of_squares(const T* values, Index count) {
  constexpr int kStrands = 4;
  Vec<T> totals[kStrands] = {};
  Index i = 0;
  for (; i + kStrands * kLanes<T> <= count; i += kStrands * kLanes<T>) {
    LMCTS_UNROLL(k, kStrands) {
      const Vec<T> value = load(values + i + k * kLanes<T>);
      totals[k] += value * value;
    }
  }
  for (; i + kLanes<T> <= count; i += kLanes<T>) totals[0] += load(values + i) * load(values + i);
  T total = sum(totals[0] + totals[1] + (totals[2] + totals[3]));
  for (; i < count; ++i) total += values[i] * values[i];
  return total;
}

template <class T>
void screen_finite(const char* name, const T* values, Index count);

template <class T>
void screen_finite(const char* name, const Batched<T>& argument) {
  screen_finite(name, argument.data, argument.count * argument.item_size);
}

template <class T>
void screen_chains(const Chains<T>& chains) {
  screen_finite("arms", chains.arms);
  screen_finite("start", chains.start);
}

// Every array of a GLM's request but its prior's, which GlmPrior checks.
template <class T>
void screen_glm(const GlmRequest<T>& request);

// V is finite and symmetric, with a positive diagonal. Returns its trace.
template <class T>
double screen_matrix(const T* V, Index dim);

}  // namespace lmcts
