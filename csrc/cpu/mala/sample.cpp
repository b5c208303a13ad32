// `sample_mala`: whitens the posterior, settles the schedule, and runs the chains in groups.
#include "cpu/mala/sample.hpp"

#include <atomic>

#include "cpu/mala/pilot.hpp"
#include "cpu/mala/pilot_memo.hpp"

namespace lmcts {
namespace {

// Whether the Metropolis step can be trusted in S: rounding moves the energy by at most `slack`,
// and usually by under a quarter of that.
template <class S>
bool resolves(Family family, const Laplace& laplace, double slack) {
  return facts(family).quadratic() ||
         (laplace.loss_size * std::numeric_limits<S>::epsilon() <= slack &&
          laplace.largest_number <= (sizeof(S) == 4 ? 1e12 : 1e100));
}

template <class S, class T>
GlmOutcome run_in(const GlmRequest<T>& request, const Laplace& laplace, const PilotMemo& kept) {
  const Chains<T>& chains = request.chains;
  const WhitenedTarget<S> target(request, laplace);
  const Schedule given = given_schedule(chains);
  const Schedule schedule = kept.settle(
      request.family, laplace, target.longest_row(), given,
      [&] { return Pilot<S>(target).settle(given); }, chains.memo);

  const auto start_of = [&](Index chain) {
    const std::vector<double> u = laplace.to_whitened(chains.start.of(chain));
    constexpr double kLargest = std::numeric_limits<S>::max();
    if (find_outside(u.data(), chains.dim, -kLargest, kLargest))
      refuse_overflow<S>("start, whitened,");
    return u;
  };
  std::atomic<Index> accepted = 0;
  target.design().for_each_group(chains.count, schedule.steps, [&](Index first, Index count) {
    MalaChains<S> group(target, chains.seed, first, count, schedule.steps);
    // Default steps promise to forget the start, and the pilot counted them from the origin.
    if (chains.start.data && chains.steps) group.move_to(start_of);
    for (Index step = 0; step < schedule.steps; ++step) group.step(schedule.step_size);
    accepted += group.tally().accepted;
    for (Index slot = 0; slot < count; ++slot) {
      laplace.to_theta(group.point(slot), chains.theta + (first + slot) * chains.dim);
    }
  });
  return {schedule, double(accepted) / chains.count / schedule.steps};
}

template <class T>
GlmOutcome draw(const GlmRequest<T>& request, const GlmPrior& prior) {
  const Chains<T>& chains = request.chains;
  const PilotMemo kept(chains.kept, chains.dim);
  const Laplace laplace = fit_laplace(request, prior, kept.last_mode());
  if (chains.temperature == 0) {
    for (Index chain = 0; chain < chains.count; ++chain) {
      std::copy(laplace.mode.begin(), laplace.mode.end(), chains.theta + chain * chains.dim);
      spend(chains.dim + 16);
    }
    return {{}, 1};
  }
  // Whitened numbers are near 1, so float32 usually serves whatever the type of X.
  if (resolves<float>(request.family, laplace, 0.1)) return run_in<float>(request, laplace, kept);
  if (resolves<double>(request.family, laplace, 1)) return run_in<double>(request, laplace, kept);
  throw OutOfReach(
      "the loss over the temperature is too large for the Metropolis step to resolve in float64; "
      "expected a higher temperature, or smaller rewards or weights");
}

}  // namespace

template <class T>
GlmOutcome sample_mala(const GlmRequest<T>& request, const GlmPrior& prior) {
  const Chains<T>& chains = request.chains;
  const GlmOutcome outcome = draw(request, prior);
  if (find_outside(chains.theta, chains.count * chains.dim)) refuse_overflow<T>("theta");
  if (chains.momentum) std::fill_n(chains.momentum, chains.count * chains.dim, T{});
  return outcome;
}

template GlmOutcome sample_mala(const GlmRequest<float>&, const GlmPrior&);
template GlmOutcome sample_mala(const GlmRequest<double>&, const GlmPrior&);

}  // namespace lmcts
