// Algorithm 1's defaults for `step_size` and `steps`, and the rules on divergence, for both
// devices.
//
// The schedule never depends on `start`, so chains that differ only there see the same noise.
#pragma once

#include <algorithm>
#include <limits>

#include "common/request.hpp"
#include "common/spectrum.hpp"
#include "common/values.hpp"

namespace lmcts {

inline constexpr Index kMaxDefaultSteps = 100'000;
inline constexpr double kForgetting = 1000;  // A gap between two chains shrinks at least this much.

LMCTS_INLINE double default_step_size(double largest_curvature) { return 0.5 / largest_curvature; }

// No eigenvalue exceeds their mean by more than ‖V − mean·I‖. `squares` is the sum of V's squared
// entries, and may have been rounded to float32.
LMCTS_INLINE double curvature_bound(double trace, double squares, Index dim) {
  const double mean = trace / dim, spread = 1.001 * squares - trace * mean;
  return spread >= 0 ? mean + std::sqrt(spread) : kInfinity;
}

// At or below this curvature, default steps are out of reach.
LMCTS_INLINE double slowest_curvature(double step_size) {
  return std::log(kForgetting) / (step_size * kMaxDefaultSteps);
}

// Steps enough to forget the start, and to come from zero to within a hundredth of a standard
// deviation of the mode, or as near as T can tell; or 0 if they are too many. `distance` is at
// least sqrt(modeᵀ·Hessian·mode).
template <class T>
LMCTS_SHARED Index steps_to_forget(double step_size, double smallest, double largest,
                                   double distance, double temperature) {
  const double deviations = distance > 0 ? distance / std::sqrt(temperature) : 0;
  const double finest = 1 / std::numeric_limits<T>::epsilon();
  const double shrinkage = std::fmin(std::fmax(100 * deviations, kForgetting), finest);
  const double kept = std::fmax(1 - step_size * smallest, step_size * largest - 1);
  const double steps = std::ceil(1.02 * std::log(shrinkage) / -std::log(std::fmax(kept, 0.0)));
  return kept < 1 && steps <= kMaxDefaultSteps ? static_cast<Index>(std::fmax(steps, 1.0)) : 0;
}

[[noreturn]] inline void refuse_slow_chain(double step_size, double smallest_curvature) {
  throw OutOfReach(
      "steps is None, but the chain needs over 100,000 steps to forget its start (step_size is " +
      show(step_size) + " and the smallest curvature about " +
      show(std::max(0.0, smallest_curvature)) +
      " or less); give steps, scale the features, or use lmcts.LMCTS");
}

template <class T>
[[noreturn]] void refuse_unresolved(const std::string& what, const std::string& matrix) {
  throw OutOfReach(what + " is lost in the rounding of " + kTypeName<T> + "; expected " + matrix +
                   " in float64, or scaled features");
}

// The schedule for one V, or what stands in its way.
struct LinearPlan {
  enum Fault { kNone, kOverflow, kIndefinite, kUnstable, kSlow, kUnresolved };
  Fault fault = kNone;
  Schedule schedule;    // After kUnstable, its step size is a stable one.
  double smallest = 0;  // The smallest curvature, if it was needed.
};

// `given` holds zero for what was left to the default. `bound` is any upper bound on the curvature,
// infinity included; a good one saves every product with V. `longest_b` is the greatest length of
// a b that goes with this V, and matters only to default steps. A call runs the most steps that any
// of its problems needs.
template <class T, class Rows>
LMCTS_SHARED LinearPlan plan_linear(Schedule given, double temperature, Spectrum<Rows>& spectrum,
                                    double bound, double longest_b) {
  LinearPlan plan{.schedule = given};
  double& step_size = plan.schedule.step_size;
  if (step_size == 0 || !(step_size * bound < 2 || spectrum.below(2 / step_size))) {
    if (step_size > 0) plan.fault = LinearPlan::kUnstable;
    step_size = default_step_size(spectrum.largest());
  }
  if (plan.fault == LinearPlan::kNone && given.steps == 0) {
    plan.smallest = spectrum.smallest(slowest_curvature(step_size));
    plan.schedule.steps = steps_to_forget<T>(step_size, plan.smallest, spectrum.largest(),
                                             longest_b / std::sqrt(plan.smallest), temperature);
    if (plan.schedule.steps == 0) plan.fault = LinearPlan::kSlow;
  }
  if (spectrum.indefinite()) plan.fault = LinearPlan::kIndefinite;
  if (spectrum.overflowed() || !std::isfinite(step_size)) plan.fault = LinearPlan::kOverflow;
  return plan;
}

template <class T>
Schedule given_schedule(const Chains<T>& chains) {
  return {chains.steps.value_or(0), chains.step_size.value_or(0)};
}

template <class T>
Schedule given_schedule(const LinearRequest<T>& request, Index item) {
  Schedule given = given_schedule(request.chains);
  if (request.has_step_sizes) given.step_size = request.step_sizes[item];
  return given;
}

// The plan's schedule, or the error for its fault.
template <class T>
Schedule accept(const LinearPlan& plan, Schedule given) {
  switch (plan.fault) {
    case LinearPlan::kOverflow:
      refuse_overflow<T>("the largest eigenvalue of V");
    case LinearPlan::kIndefinite:
      refuse_indefinite();
    case LinearPlan::kUnstable:
      diverge(given.step_size, plan.schedule.step_size);
    case LinearPlan::kSlow:
      refuse_slow_chain(plan.schedule.step_size, plan.smallest);
    case LinearPlan::kUnresolved:
      refuse_unresolved<T>("the smallest eigenvalue of V", "V");
    default:
      return plan.schedule;
  }
}

// Whether θᵀVθ, for a finished chain, shows that it has run off along a negative eigenvalue.
LMCTS_INLINE bool shows_indefinite(double quadratic_form, double squared_length, double trace) {
  return quadratic_form < -kRounding * trace * squared_length;
}

// Names the cause when a linear chain with a stable step size ends with a value that is not finite.
template <class T, class Rows>
[[noreturn]] void refuse_linear_result(Spectrum<Rows>& spectrum) {
  if (spectrum.smallest(0) <= 0) refuse_indefinite();
  refuse_overflow<T>("theta");
}

}  // namespace lmcts
