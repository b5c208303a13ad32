// The settings of `lmcts.LMCTS`, which has checked them.
#pragma once

#include <optional>

#include "common/family.hpp"

namespace lmcts::online::dense {

struct Options {
  Family family = Family::kGaussian;
  std::optional<double> temperature = 1;  // Unset: it follows the traffic.
  std::optional<double> ridge;            // Unset: the prior follows the data.
  std::optional<double> noise_variance;   // Unset: estimated, if the family has one.
  bool intercept = true;
  double discount = 1;
  bool forgets_on_change = false;  // discount="auto"
  bool two_parts = false;          // family="auto"

  bool quadratic() const { return facts(family).quadratic(); }
  bool bounded_rewards() const { return facts(family).highest_reward < kInfinity; }
  bool forgets() const { return discount < 1 || forgets_on_change; }
};

}  // namespace lmcts::online::dense
