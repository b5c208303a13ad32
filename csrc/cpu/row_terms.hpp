// The step between a GLM's two products: from the rows' predictors to their weighted residuals.
#pragma once

#include "common/family.hpp"
#include "cpu/simd.hpp"

namespace lmcts {

// A row of no weight counts for nothing, even if its mean overflows.
template <class F, class V>
LMCTS_INLINE V weighted(V weight, V value) {
  if constexpr (F::kHighestCurvature == kInfinity) value = weight > 0 ? value : weight;
  return weight * value;
}

// What goes with each row, padded to whole tiles with rows of no weight.
template <class T>
struct RowTerms {
  Family family;
  const T *rewards, *weights;
  const T* offsets =
      nullptr;         // Added to the products xᵢ·θ, unless null, to give the predictors zᵢ.
  T* means = nullptr;  // Out, if wanted of one chain and with no losses: mean(zᵢ).

  // Replaces the products of the rows from `first` by wᵢ·(mean(zᵢ) − rᵢ). With kWithLoss it
  // returns their weighted losses, summed lane by lane.
  template <class F, bool kWithLoss = false, int Count>
  LMCTS_INLINE Vec<T> to_residuals(Vec<T> (&values)[Count], Index first) const {
    const auto at = [first](auto* each, int v) { return each + first + v * kLanes<T>; };
    if (offsets) {
      LMCTS_UNROLL(v, Count) values[v] += load(at(offsets, v));
    }
    Vec<T> losses = {};
    if constexpr (kWithLoss) {
      LMCTS_UNROLL(v, Count)
      losses +=
          weighted<F>(load(at(weights, v)), F::loss(values[v], load(at(rewards, v)), values[v]));
    } else {
      LMCTS_UNROLL(v, Count) values[v] = F::mean(values[v]);
      if (means) {
        LMCTS_UNROLL(v, Count) store(at(means, v), values[v]);
      }
      LMCTS_UNROLL(v, Count) values[v] -= load(at(rewards, v));
    }
    LMCTS_UNROLL(v, Count) values[v] = weighted<F>(load(at(weights, v)), values[v]);
    return losses;
  }

  // The same in memory, where `values` holds `rows` rows, in whole vectors, for one chain after
  // another. If there are `losses`, it adds to each chain's.
  void to_residuals(T* values, Index chains, Index first, Index rows, double* losses) const;
};

}  // namespace lmcts
