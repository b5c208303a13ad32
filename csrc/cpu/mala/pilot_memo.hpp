// What a MALA draw keeps: its mode, where the next search begins, and its pilot's schedule, which
// serves for as long as the posterior has nearly the shape that the pilot saw.
#pragma once

#include "common/kept_bounds.hpp"
#include "cpu/mala/laplace.hpp"

namespace lmcts {

class PilotMemo {
 public:
  PilotMemo(const Memo* kept, Index dim)
      : dim_(dim), kept_(kept && kept->fits(Memo::kMala, 1, kScalars + 3 * dim) ? kept : nullptr) {}

  // Empty if nothing was kept.
  std::vector<double> last_mode() const {
    return kept_ ? std::vector<double>(vector(kMode), vector(kMode) + dim_) : std::vector<double>();
  }

  // The kept schedule if it serves, and otherwise pilot(). `longest_row` is the greatest length of
  // a whitened row: a long one is a wall, which the curvature at the mode does not show.
  template <class Pilot>
  Schedule settle(Family family, const Laplace& laplace, double longest_row, Schedule given,
                  Pilot pilot, Memo* memo) const {
    Schedule schedule = given;
    if (serves(family, laplace, longest_row, given)) {
      schedule.step_size = kept_->numbers[kStepSize];
      if (given.steps == 0) schedule.steps = static_cast<Index>(kept_->numbers[kSteps]);
      if (memo) *memo = *kept_;
    } else {
      if (given.steps == 0 || given.step_size == 0) schedule = pilot();
      if (memo) *memo = describe(family, laplace, longest_row, given, schedule);
    }
    if (memo) {
      memo->bounds[0].drift += kDriftOfACall;
      std::copy_n(laplace.mode.data(), dim_, &memo->numbers[kScalars + kMode * dim_]);
    }
    return schedule;
  }

 private:
  // A memo's numbers. All but the first vector are as the pilot saw them.
  enum Scalar { kFamily, kSteps, kStepSize, kLongestRow, kScalars };
  enum Vector { kMode, kPilotMode, kDeviations };

  const double* vector(Vector which) const { return &kept_->numbers[kScalars + which * dim_]; }

  Memo describe(Family family, const Laplace& laplace, double longest_row, Schedule given,
                Schedule schedule) const {
    Memo memo = {Memo::kMala, given.steps == 0, 0, {KeptBounds{}}};
    // A given step size is not the posterior's own, and is not kept.
    memo.numbers = {double(family), double(schedule.steps),
                    given.step_size == 0 ? schedule.step_size : 0, longest_row};
    memo.numbers.resize(kScalars + 3 * dim_);
    for (Index j = 0; j < dim_; ++j) {
      memo.numbers[kScalars + kPilotMode * dim_ + j] = laplace.mode[j];
      memo.numbers[kScalars + kDeviations * dim_ + j] = laplace.basis[j * dim_ + j];
    }
    return memo;
  }

  bool serves(Family family, const Laplace& laplace, double longest_row, Schedule given) const {
    constexpr double kMostChange = 0.1;
    if (!kept_ || given.step_size > 0 || !(kept_->converged || given.steps > 0)) return false;
    const std::vector<double>& numbers = kept_->numbers;
    if (!(numbers[kFamily] == double(family) && numbers[kStepSize] > 0 &&
          kept_->bounds[0].drift < 1 && longest_row <= (1 + kMostChange) * numbers[kLongestRow])) {
      return false;
    }
    for (Index j = 0; j < dim_; ++j) {
      const double ratio = laplace.basis[j * dim_ + j] / vector(kDeviations)[j];
      if (!(std::fabs(ratio - 1) <= kMostChange)) return false;
    }
    // The mode has moved by less than a draw does.
    const std::vector<double> shift = laplace.to_whitened(vector(kPilotMode));
    return inner_product(shift.data(), shift.data(), dim_) <= dim_;
  }

  Index dim_;
  const Memo* kept_;
};

}  // namespace lmcts
