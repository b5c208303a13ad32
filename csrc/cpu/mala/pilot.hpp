// MALA's default step size and steps, from a few pilot chains. Their seed is fixed, so the defaults
// depend on the posterior alone. The real chains then keep one step size, and so stay exact.
//
// A nearly normal posterior shows itself in the first few steps. Otherwise the pilot runs in
// rounds, each twice as long as the last. A round tunes the step size, and then measures how much
// the chains remember over an eighth of its length.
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
  static constexpr double kNearlyNormal = 0.15;

 public:
  explicit Pilot(const WhitenedTarget<S>& target)
      : target_(target), chains_(target, 0x9E3779B97F4A7C15u, 0, kChains, kLags) {}

  // `given` holds zero for what is left to the default.
  Schedule settle(Schedule given) {
    step_size_ = given.step_size > 0 ? given.step_size : kLongestMalaStep;
    const double departure = departure_from_normal();
    if (step_size_ == kLongestMalaStep && departure <= kNearlyNormal) {
      return {
          given.steps > 0 ? given.steps : whole(steps_to_shrink(departure) + steps_for_the_tails()),
          step_size_};
    }
    for (Index lag = 1;; lag *= 2) {
      if (given.step_size == 0 && lag <= kLongestTunedLag) tune(kLags * lag / 2);
      if (given.steps > 0 && lag == kLongestTunedLag) return {given.steps, step_size_};
      const auto [memory, acceptance] = measure(lag);
      if (memory <= kMostMemory) {
        if (given.steps > 0) return {given.steps, step_size_};
        const double steps = steps_for_the_bulk(lag, memory, acceptance) + steps_for_the_tails();
        if (steps <= kMaxDefaultSteps) return {whole(steps), step_size_};
      }
      if (steps_for_the_bulk(lag, kMostMemory, acceptance) > kMaxDefaultSteps) {
        throw OutOfReach(
            "steps is None, but the chain needs over 100,000 steps to forget its start (step_size "
            "is " +
            show(step_size_) + " and the acceptance " + show(acceptance) + "); give steps, " +
            (given.step_size > 0 ? "or leave step_size to its default" : "or raise ridge"));
      }
    }
  }

 private:
  static Index whole(double steps) { return std::max<Index>(2, std::ceil(steps)); }

  // To a thousandth, if each step keeps `memory` of it.
  static double steps_to_shrink(double memory) { return std::log(kForgetting) / -std::log(memory); }

  // Rejections show that the posterior is not normal, and parts of it are then slower than the
  // average. A memory below a tenth is lost in the noise of its measurement.
  static double steps_for_the_bulk(Index lag, double memory, double acceptance) {
    return lag * steps_to_shrink(std::max(memory, 0.1)) * (1 + 3 * (1 - acceptance));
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

  // Returns the chance that a proposal was accepted.
  double advance(Index steps) {
    const double before = chains_.tally().chances;
    for (Index step = 0; step < steps; ++step) chains_.step(step_size_);
    return (chains_.tally().chances - before) / (kChains * steps);
  }

  // The longest step leads to u − ∇E(u) plus noise. So a chain remembers only through rejections
  // and through the spread of that point, which is zero under a standard normal. Returns the larger
  // of the two, taking the coordinate where the spread is widest.
  double departure_from_normal() {
    constexpr Index kSteps = 4, kPoints = kSteps * kChains;
    std::vector<double> sums(target_.dim()), squares(target_.dim());
    double departure = 0;
    for (Index step = 0; step < kSteps; ++step) {
      departure += (1 - advance(1)) / kSteps;
      for (Index i = 0; i < kChains * target_.dim(); ++i) {
        const Index slot = i / target_.dim(), j = i % target_.dim();
        const double centre = chains_.point(slot)[j] - chains_.gradient(slot)[j];
        sums[j] += centre / kPoints;
        squares[j] += centre * centre / kPoints;
      }
    }
    for (Index j = 0; j < target_.dim(); ++j) {
      departure = std::max(departure, std::sqrt(std::max(0.0, squares[j] - sums[j] * sums[j])));
    }
    return departure;
  }

  void tune(Index steps) {
    for (Index step = 0; step < steps; ++step) {
      const double gain = 4 / std::sqrt(4.0 + step), surplus = advance(1) - kWantedAcceptance;
      step_size_ = std::min(kLongestMalaStep, step_size_ * std::exp(gain * surplus));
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
    double acceptance = 0;
    for (Index turn = 0; turn < kLags; ++turn) {
      acceptance += advance(lag) / kLags;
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
    double memory = std::pow(std::max(0.0, 1 - acceptance), lag);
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
