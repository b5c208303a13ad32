// What a call to `sample` or `sample_glm` asks for, on either device. Arrays are dense and
// row-major in their trailing axes. Shapes have been checked; the values in arrays have not.
#pragma once

#include <optional>

#include "common/family.hpp"
#include "common/lanes.hpp"
#include "common/memo.hpp"

namespace lmcts {

inline constexpr int kMaxAxes = 8;        // Leading axes, the one that `chains` adds included.
inline constexpr Index kMaxDim = 32'768;  // Of V. X may be as wide as kMaxElements allows.
inline constexpr Index kMaxMalaDim = 2048;
inline constexpr Index kMaxSteps = 2'000'000'000;
inline constexpr Index kMaxElements = 2'000'000'000;  // In any one argument or result.

// `count` items of `item_size` numbers each, broadcast over the chains without a copy.
template <class T>
struct Batched {
  const T* data = nullptr;  // Null when the argument was not given.
  Index count = 0, item_size = 0;
  int axes = 0;
  Index extent[kMaxAxes] = {};  // The chains' shape.
  Index stride[kMaxAxes] = {};  // In items; zero along an axis that is broadcast.

  LMCTS_SHARED Index item_of(Index chain) const {
    Index item = 0;
    for (int axis = axes - 1; axis >= 0 && count > 1; --axis) {
      item += chain % extent[axis] * stride[axis];
      chain /= extent[axis];
    }
    return item;
  }
  // The `place`-th of the chains that use this item.
  LMCTS_SHARED Index chain_of(Index item, Index place) const {
    if (count == 1) return place;
    Index chain = 0, unit = 1;
    for (int axis = axes - 1; axis >= 0; --axis) {
      Index& digits = stride[axis] ? item : place;
      chain += digits % extent[axis] * unit;
      digits /= extent[axis];
      unit *= extent[axis];
    }
    return chain;
  }
  LMCTS_SHARED const T* item(Index index) const { return data + index * item_size; }
  LMCTS_SHARED const T* of(Index chain) const { return item(item_of(chain)); }
};

// kAuto is free to choose. A request with a step size never has it.
enum class Sampler { kAuto, kLangevin, kUnderdamped, kMala };

// What all samplers have in common.
template <class T>
struct Chains {
  Index count = 1, dim = 0, arm_count = 0;
  Batched<T> start;  // Items of (dim).
  Batched<T> arms;   // Items of (arm_count, dim).
  std::optional<Index> steps;
  std::optional<double> step_size;
  double temperature = 1;
  std::uint64_t seed = 0;

  T* theta = nullptr;           // Out: (count, dim).
  std::int64_t* arm = nullptr;  // Out: (count), if there are arms.

  Sampler sampler = Sampler::kLangevin;
  // Whether `start` is a Draw's. It may then bring its momentum, (count, dim), and its memo.
  bool continues = false;
  const T* start_momentum = nullptr;
  const Memo* kept = nullptr;
  T* momentum = nullptr;  // Out: (count, dim), if the chains are underdamped.
  Memo* memo = nullptr;   // Out, if wanted. It is in host memory, as `kept` is.

  bool underdamped() const { return sampler == Sampler::kAuto || sampler == Sampler::kUnderdamped; }
};

template <class T>
struct LinearRequest {
  Chains<T> chains;
  Batched<T> V;                  // Items of (dim, dim).
  Batched<T> b;                  // Items of (dim).
  double* step_sizes = nullptr;  // Out: (V.count), in host memory.
  // Whether `step_sizes` also comes in, with one for each V in place of the chains' own.
  bool has_step_sizes = false;

  // Whether all the chains of a V have the same b.
  bool b_follows_V() const {
    for (int axis = 0; axis < b.axes; ++axis) {
      if (b.stride[axis] && !V.stride[axis]) return false;
    }
    return true;
  }
};

template <class T>
struct GlmRequest {
  Chains<T> chains;
  Family family = Family::kBernoulli;
  Index rows = 0;
  const T* X = nullptr;        // (rows, dim).
  const T* rewards = nullptr;  // (rows).
  const T* weights = nullptr;  // (rows), or null for ones.
  double ridge = 1;
  // Zero is the full gradient; otherwise below `rows`. A minibatch's sum is scaled by
  // rows / batch_size.
  Index batch_size = 0;
  // SVRG-LD: each chain's anchor moves to its θ, and the full gradient is taken there, before every
  // step whose number (from 0) is a multiple of ceil(rows / batch_size).
  bool variance_reduction = false;
  // Unless 0, an underdamped chain whose full gradient needs more steps than this is OutOfReach,
  // whatever steps were given, so that another sampler can take over.
  Index most_steps = 0;
  const T* ridges = nullptr;      // (dim), or null for `ridge` in every coordinate.
  const T* prior_mean = nullptr;  // (dim), or null for zeros.
  const T* offset = nullptr;      // (rows), added to the rows' predictors, or null for zeros.
};

// What a call used.
struct Schedule {
  Index steps = 0;
  double step_size = 0;
  double low = 0;  // The lowest curvature that an underdamped chain is tuned for.
};

}  // namespace lmcts
