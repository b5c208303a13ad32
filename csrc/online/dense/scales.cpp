#include "online/dense/scales.hpp"

namespace lmcts::online::dense {
namespace {

constexpr double kNarrowest = 1e-9, kWidest = 64;

// Before any evidence, the features together may explain as much as this many of scale 1.
constexpr double kExpectedTotal = 20;

// The slope of the log hyperprior in log(scale), which rises up to the expected scale and falls
// beyond it. A prior that is too narrow stops exploration, so doubt is resolved toward width.
constexpr double kRise = 0.5, kFall = 1;

// For the same reason, effects that are plainly there and well measured get a prior up to this much
// wider than the most probable one. "Plainly" runs from two to four standard deviations.
constexpr double kMostWidening = 8, kDoubtful = 2, kPlain = 4;
constexpr double kRowsToMeasure = 5;  // For each coefficient.

// The log odds that a feature does not stand out are log(dim) plus this.
constexpr double kScepticism = 2;

// In the logarithm of the common scale.
constexpr double kShortestStep = 0.2, kLongestStep = 1.2;

}  // namespace

double Scales::expected() const {
  return std::min(1.0, kExpectedTotal / std::max<Index>(1, std::ssize(scales_)));
}

void Scales::widen(Index dim) {
  scales_.resize(dim, common_);
  if (!fitted_) scales_.assign(dim, common_ = expected());
}

// The slope of the log posterior is exact only at the present scale. So a step goes toward the next
// peak as far as `last_step_` allows: further while the direction holds, and less once it turns.
double Scales::fit_common(const std::vector<Evidence>& evidence, const Vector& standing_out,
                          double rows) {
  const double coefficients = std::ssize(evidence) * std::ssize(scales_);
  const double measured = rows / (rows + kRowsToMeasure * coefficients + 1);
  const auto slope = [&](double scale) {
    double signal = 0, chance = 0, expected_signal = 0;
    for (const Evidence& action : evidence) {
      for (Index j = 0; j < std::ssize(scales_); ++j) {
        const double precision = action.precision[j], share = 1 - standing_out[j];
        const double shrink = 1 / (1 + scale * precision), known = 1 - shrink;
        signal += share * scale * shrink * shrink * (action.pull[j] * action.pull[j] - precision);
        chance += 2 * std::pow(share * known * shrink, 2);
        expected_signal += share * known * known;
      }
    }
    const double sure = std::clamp(
        (signal / std::sqrt(chance + 1e-300) - kDoubtful) / (kPlain - kDoubtful), 0.0, 1.0);
    const double widening = 1 + (kMostWidening - 1) * sure * measured * measured;
    const double hyperprior = kRise - (kRise + kFall) * scale / (scale + 2 * expected());
    return (widening * signal - expected_signal) / 2 + hyperprior;
  };
  const double here = slope(common_), direction = here > 0 ? 1 : -1;
  const double allowed = std::fabs(last_step_) * (direction * last_step_ > 0 ? 1.5 : 0.5);
  double step = direction * std::clamp(allowed, kShortestStep, kLongestStep);
  const double there = slope(common_ * std::exp(step));
  if (here * there < 0) step *= here / (here - there);
  if (!std::isfinite(here) || !std::isfinite(step)) return common_;
  last_step_ = step;
  return std::clamp(common_ * std::exp(step), kNarrowest, kWidest);
}

double Scales::fit(const std::vector<Evidence>& evidence, double rows) {
  const Index dim = std::ssize(scales_);
  Vector standing_out(dim), extra(dim);
  const auto weigh_features = [&] {
    for (Index j = 0; j < dim; ++j) {
      double found = 0, expected = 0, squares = 0;
      for (const Evidence& action : evidence) {
        const double shrink = 1 / (1 + common_ * action.precision[j]);
        found += std::pow(action.pull[j] * shrink, 2);
        expected += action.precision[j] * shrink;
        squares += std::pow(action.precision[j] * shrink, 2);
      }
      standing_out[j] = extra[j] = 0;
      if (!(found > expected && squares > 0 && std::isfinite(found / squares))) continue;
      // Under the common scale, found/expected is about χ² over its degrees of freedom.
      const double ratio = found / expected, freedom = expected * expected / squares;
      const double log_odds = freedom / 2 * (ratio - 1 - std::log(ratio));
      standing_out[j] = 1 / (1 + dim * std::exp(kScepticism - log_odds));
      extra[j] = (found - expected) / squares;
    }
  };
  weigh_features();
  common_ = fit_common(evidence, standing_out, rows);
  weigh_features();
  fitted_ = true;
  double moved = 1;
  for (Index j = 0; j < dim; ++j) {
    const double scale = std::min(kWidest, common_ + std::pow(standing_out[j], 2) * extra[j]);
    moved = std::max({moved, scale / scales_[j], scales_[j] / scale});
    scales_[j] = scale;
  }
  return moved;
}

void Scales::archive(Archive& archive, Index dim) {
  archive.count("scales.fitted", fitted_, 1);
  archive.number("scales.common", common_, kNarrowest / 4);
  archive.number("scales.last_step", last_step_);
  scales_.resize(dim);
  archive.each("scales.features", scales_, std::identity(), kNarrowest / 4);
}

}  // namespace lmcts::online::dense
