// MALA's default step size and steps, from a few pilot chains. Their seed is fixed, so the defaults
// depend on the posterior alone. The real chains then keep one step size, and so stay exact.
//
// The pilot runs in rounds, each twice as long as the last. A round tunes the step size, and then
// measures how much the chains remember over an eighth of its length.
#pragma once

#include "common/schedule.hpp"
#include "cpu/mala/chains.hpp"

namespace lmcts {

template <class S>
class Pilot {
  static constexpr Index kChains = 24, kLags = 8;
  static constexpr Index kLongestTunedLag = 64;  // Later rounds leave the step size as it is.
  static constexpr double kWantedAcceptance = 0.6;
  // A round can measure a memory up to this. With more, the next round is needed.
  static constexpr double kMostMemory = 0.4;

 public:
  explicit Pilot(const WhitenedTarget<S>& target)
      : target_(target), chains_(target, 0x9E3779B97F4A7C15u, 0, kChains, 2 * kLags, [&](Index) {
          return target.origin();
        }) {}

  // `given` holds zero for what is left to the default.
  Schedule settle(Schedule given) {
    step_size_ = given.step_size > 0 ? given.step_size : kLongestMalaStep;
    for (Index lag = 1;; lag *= 2) {
      const bool tunes = given.step_size == 0 && lag <= kLongestTunedLag;
      if (tunes || lag == 1) warm_up(kLags * lag / 2, tunes);
      if (given.steps > 0 && lag == kLongestTunedLag) return {given.steps, step_size_};
      const auto [memory, acceptance] = measure(lag);
      if (memory <= kMostMemory) {
        if (given.steps > 0) return {given.steps, step_size_};
        const double steps = steps_for_the_bulk(lag, memory, acceptance) + steps_for_the_tails();
        if (steps <= kMaxDefaultSteps) return {static_cast<Index>(std::ceil(steps)), step_size_};
      }
      if (steps_for_the_bulk(lag, kMostMemory, acceptance) > kMaxDefaultSteps) {
        throw std::invalid_argument(
            "steps is None, but the chain needs over 100,000 steps to forget its start (step_size "
            "is " +
            show(step_size_) + " and the acceptance " + show(acceptance) + "); give steps, " +
            (given.step_size > 0 ? "or leave step_size to its default" : "or raise ridge"));
      }
    }
  }

 private:
  // Enough to shrink the memory to a thousandth, and more where rejections show that the posterior
  // is not normal, since parts of it are then slower than the average.
  static double steps_for_the_bulk(Index lag, double memory, double acceptance) {
    const double steps = lag * std::log(kForgetting) / -std::log(std::max(memory, 0.1));
    return steps * (1 + 3 * (1 - acceptance));
  }

  // Chains enter a heavy tail slowly, and too seldom for the pilot to see, yet it holds much of the
  // variance. So this looks four deviations out, along the axes and where the chains stand.
  double steps_for_the_tails() const {
    constexpr double kOut = 4, kMostSteps = 200;
    const Index dim = target_.dim();
    double lowest = kOut * kOut / 2;
    const auto probe = [&](std::vector<double> u) {
      const double size = length(u.data(), dim);
      if (!(size > 0)) return;
      for (double& value : u) value *= kOut / size;
      lowest = std::min(lowest, target_.excess(u));
    };
    probe(target_.origin());
    for (Index slot = 0; slot < kChains; ++slot)
      probe({chains_.point(slot), chains_.point(slot) + dim});
    for (Index axis = 0; axis < 2 * dim; ++axis) {
      std::vector<double> u(dim);
      u[axis / 2] = axis % 2 ? -1 : 1;
      probe(u);
    }
    // The factor was fitted against quadrature on skewed posteriors, with room to spare.
    const double flatter = kOut * kOut / 2 / std::max(lowest, 0.0) - 1;
    return std::min(kMostSteps, 50 * flatter * flatter);
  }

  void warm_up(Index steps, bool tunes) {
    for (Index step = 0; step < steps; ++step) {
      const double rate = double(chains_.step(step_size_)) / kChains;
      if (!tunes) continue;
      const double gain = 4 / std::sqrt(4.0 + step);
      step_size_ =
          std::min(kLongestMalaStep, step_size_ * std::exp(gain * (rate - kWantedAcceptance)));
    }
  }

  // Returns the largest correlation over `lag` steps, and the acceptance rate. The correlations are
  // those of each coordinate, of the energy, and of the position along the line from the mode
  // through the origin, where a skewed posterior has its long tail.
  std::pair<double, double> measure(Index lag) {
    const Index dim = target_.dim(), count = dim + 2;
    const auto observe = [&] {
      std::vector<double> values(kChains * count);
      for (Index slot = 0; slot < kChains; ++slot) {
        double* const own = &values[slot * count];
        std::copy_n(chains_.point(slot), dim, own);
        own[dim] = chains_.energy(slot);
        own[dim + 1] = inner_product(own, target_.origin().data(), dim);
      }
      return values;
    };
    std::vector<double> before = observe(), sums(count), squares(count), jumps(count);
    const std::vector<double> reference(before.begin(), before.begin() + count);
    Index moved = 0;
    for (Index turn = 0; turn < kLags; ++turn) {
      for (Index step = 0; step < lag; ++step) moved += chains_.step(step_size_);
      const std::vector<double> after = observe();
      for (Index i = 0; i < kChains * count; ++i) {
        const double a = before[i] - reference[i % count], b = after[i] - reference[i % count];
        sums[i % count] += a + b;
        squares[i % count] += a * a + b * b;
        jumps[i % count] += (a - b) * (a - b);
      }
      before = after;
    }
    // A chain that stays put remembers everything, whatever the others do.
    const double acceptance = double(moved) / (kChains * kLags * lag);
    double memory = std::pow(1 - acceptance, lag);
    for (Index i = 0; i < count; ++i) {
      const double spread = squares[i] - sums[i] * sums[i] / (2 * kChains * kLags);
      if (spread > 0) memory = std::max(memory, 1 - jumps[i] / spread);
    }
    return {memory, acceptance};
  }

  const WhitenedTarget<S>& target_;
  MalaChains<S> chains_;
  double step_size_ = 0;
};

}  // namespace lmcts
