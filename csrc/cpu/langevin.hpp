// Algorithm 1, whatever the loss:
//
//     θ ← θ − η·∇L(θ) + sqrt(2ητ)·ε,   K times, and then play the arm with the largest x·θ.
//
// The layouts supply ∇L. The noise is made in blocks of steps, so memory does not grow with K.
#pragma once

#include "common/baoab.hpp"
#include "common/request.hpp"
#include "common/values.hpp"
#include "cpu/rows.hpp"
#include "cpu/threads.hpp"

namespace lmcts {

// One step, on one vector of coordinates. It has no use for a momentum.
template <class T>
struct Update {
  T step_size, noise_scale;

  Update(double step_size, double temperature)
      : step_size(step_size), noise_scale(std::sqrt(2 * step_size * temperature)) {}

  LMCTS_INLINE Vec<T> operator()(Vec<T> theta, T*, Vec<T> gradient, const float* noise) const {
    return (theta + noise_scale * load_as<T>(noise)) - step_size * gradient;
  }
};

// The step of common/baoab.hpp, which every layout can take in its place.
template <class T>
struct UnderdampedUpdate {
  Baoab<T> baoab;

  LMCTS_INLINE Vec<T> operator()(Vec<T> theta, T* momentum, Vec<T> gradient,
                                 const float* noise) const {
    Vec<T> p = load(momentum);
    theta = baoab(theta, p, gradient, load_as<T>(noise));
    store(momentum, p);
    return theta;
  }
};

// Calls run(update) with the chains' own kind of step.
template <class T, class Run>
void with_update(const Chains<T>& chains, const Schedule& schedule, Run run) {
  if (!chains.underdamped()) return run(Update<T>(schedule.step_size, chains.temperature));
  run(UnderdampedUpdate<T>{Baoab<T>::of({schedule.step_size, schedule.low}, chains.temperature)});
}

// The noise of a few chains, for a block of steps that fits the first-level cache. A step's last
// vector may run on into the next step's noise.
class NoiseBlock {
 public:
  NoiseBlock(std::uint64_t seed, Index chains, Index dim, Index steps)
      : seed_(seed),
        pitch_(round_up(dim, 4)),
        steps_(std::clamp<Index>(kNumbers / (chains * pitch_), 1, steps)),
        chain_pitch_(padded<float>(steps_ * pitch_)),
        values_(Buffer<float>::zeros(chains * chain_pitch_ + kLanes<float>)) {}

  Index steps() const { return steps_; }

  void fill(Index slot, Index chain, Index first_step, Index steps);

  // `step` counts from the start of the block.
  const float* at(Index slot, Index step) const {
    return values_ + slot * chain_pitch_ + step * pitch_;
  }

 private:
  static constexpr Index kNumbers = 3072;
  std::uint64_t seed_;
  Index pitch_, steps_, chain_pitch_;
  Buffer<float> values_;
};

// Sets `arm` for every chain from its `theta`: the arm with the largest x·θ, and the first of
// equals.
template <class T>
void choose_arms(const Chains<T>& chains);

}  // namespace lmcts
