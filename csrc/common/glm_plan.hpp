// What `sample_glm` settles before Algorithm 1's first step, and how it judges a finished chain.
#pragma once

#include <vector>

#include "common/mode.hpp"
#include "common/schedule.hpp"

namespace lmcts {

template <class T>
struct GlmPlan {
  Schedule schedule = {};
  Index batch_size;
  // Whether the chains take the rows' means at `origin` for their rewards.
  bool control_variates = false;
  std::vector<double> prior_mean;
  // Where chains begin, unless `start` is given and used: the mode, or zero.
  std::vector<T> origin = {};
  bool uses_start = true;
  // How far from `origin` a sound chain may be. Infinity where the step size alone ensures that.
  double reach = kInfinity;
  int retries = 0;
};

// Both distances are from the plan's origin. NaN has strayed.
LMCTS_INLINE bool strayed(double end_distance, double start_distance, double reach) {
  return !(end_distance < kInfinity && end_distance <= 10 * start_distance + reach);
}

namespace detail {

template <class T>
auto curvatures(GlmLoss<T>& loss, const GlmPrior& prior) {
  return spectrum_of<T>(prior.dim(), hessian_of(loss, prior));
}

// A minibatch's curvature exceeds the loss's by about that of one scaled row. The default step
// shrinks when that matters, which is when the batch has fewer rows than X has columns.
template <class T>
double glm_step_size(const GlmRequest<T>& request, double largest, const RowCurvature& rows) {
  if (request.batch_size == 0 || rows.sum == 0) return default_step_size(largest);
  const double one_row = rows.sum_of_squares / rows.sum * request.rows / request.batch_size;
  return std::min(default_step_size(largest), 1 / (largest + one_row));
}

// `loss` stands at the mode.
template <class T>
Index glm_steps(const GlmRequest<T>& request, const GlmPrior& prior, GlmLoss<T>& loss,
                const std::vector<T>& mode, double step_size) {
  // Away from the mode the loss may be flatter, and far from it the drift levels off.
  constexpr double kFlatter = 3;
  constexpr Index kApproach = 100;
  const bool quadratic = facts(request.family).quadratic();
  const Index dim = request.chains.dim;
  auto spectrum = curvatures(loss, prior);
  double smallest = spectrum.smallest(slowest_curvature(step_size));
  if (!quadratic) smallest = std::max(smallest / kFlatter, prior.weakest);
  std::vector<T> product(dim);
  hessian_of(loss, prior)(mode.data(), product.data());
  const double distance = std::sqrt(inner_product(mode.data(), product.data(), dim));
  const Index steps = steps_to_forget<T>(step_size, smallest, spectrum.largest(), distance,
                                         request.chains.temperature);
  if (steps == 0) refuse_slow_chain(step_size, smallest);
  return std::min(kMaxDefaultSteps, steps + (quadratic ? 0 : kApproach));
}

}  // namespace detail

// Reads none of the request's arrays. `loss` has not moved, so a bounded curvature is at its
// greatest. Chains begin at the mode if the curvature has no bound.
template <class T>
GlmPlan<T> plan_langevin(const GlmRequest<T>& request, const GlmPrior& prior, GlmLoss<T>& loss) {
  const Chains<T>& chains = request.chains;
  const bool bounded = facts(request.family).bounded_curvature();
  GlmPlan<T> plan = {.batch_size = request.batch_size, .prior_mean = prior.mean};
  plan.origin = bounded ? std::vector<T>(chains.dim) : find_mode(loss, prior);

  const RowCurvature rows = loss.row_curvature();
  auto spectrum = detail::curvatures(loss, prior);
  const std::optional<double> given = chains.step_size;
  if (given && (*given * (rows.sum + prior.strongest) < 2 || spectrum.below(2 / *given))) {
    plan.schedule.step_size = *given;
  } else {
    plan.schedule.step_size = detail::glm_step_size(request, spectrum.largest(), rows);
  }
  if (spectrum.overflowed()) refuse_overflow<T>("the loss's curvature");
  if (given && *given != plan.schedule.step_size) diverge(*given, plan.schedule.step_size);

  if (chains.steps) {
    plan.schedule.steps = *chains.steps;
  } else {
    const std::vector<T> mode = bounded ? find_mode(loss, prior) : plan.origin;
    plan.schedule.steps = detail::glm_steps(request, prior, loss, mode, plan.schedule.step_size);
  }

  if (request.batch_size > 0 || !bounded) {
    // The ridge alone confines the noise, and also the mode and the minibatches' error.
    const double widening = 1 / std::max(1 - plan.schedule.step_size * prior.strongest / 2, 1e-3);
    // Even a cold chain gets some room, as the mode is known only to rounding.
    const double noise = widening * std::max(chains.temperature, 1e-4) * (chains.dim + 50);
    const double room = request.batch_size > 0
                            ? 100 * (noise + 2 * (loss.misfit() + prior.loss_at_zero()))
                            : 2 * noise;
    plan.reach = std::sqrt(room / prior.weakest) + 0.1 * length(plan.origin.data(), chains.dim);
  }
  return plan;
}

// After a chain has strayed: whether to run all chains again, with the schedule that this sets.
// With few counts a poisson posterior has steep walls that the curvature at its mode does not show,
// and the default step should not fail there.
template <class T>
bool retry_with_shorter_step(const GlmRequest<T>& request, GlmPlan<T>& plan) {
  if (request.chains.step_size || plan.reach == kInfinity || plan.retries == 3) return false;
  ++plan.retries;
  plan.schedule.step_size /= 4;
  if (!request.chains.steps) {
    const Index factor = request.chains.underdamped() ? 2 : 4;
    plan.schedule.steps = std::min(factor * plan.schedule.steps, kMaxDefaultSteps);
  }
  return true;
}

// Raises the error for a chain that strayed. `start` is that chain's, in host memory, or null.
template <class T>
[[noreturn]] void refuse_glm_result(const GlmRequest<T>& request, const GlmPrior& prior,
                                    GlmLoss<T>& loss, const GlmPlan<T>& plan, const T* start) {
  if (plan.reach == kInfinity) refuse_overflow<T>("theta");
  double stable = plan.schedule.step_size / 4;
  std::vector<T> gradient(request.chains.dim);
  for (const T* point : {plan.origin.data(), start}) {
    if (!point) continue;
    loss.move_to(point, gradient.data());
    if (find_outside(gradient.data(), request.chains.dim))
      refuse_overflow<T>("the gradient at start");
    const double largest = detail::curvatures(loss, prior).largest();
    stable = std::min(stable, detail::glm_step_size(request, largest, loss.row_curvature()));
  }
  diverge(plan.schedule.step_size, stable);
}

}  // namespace lmcts
