// What happens on an update, and how often.
#include "online/ranker/model.hpp"

namespace lmcts::online::ranker {
namespace {

// Stored rows visited for each new one: a few, and more as its reward was a surprise. So rare
// rewards move the mode as far as they should, also when they all come at the end.
constexpr double kVisits = 3, kVisitsPerSurprise = 3;
constexpr double kMostWorkPerRow = 1e6;

// The prior is fitted again when the rows have grown by this share, or by this many. A gaussian row
// with a great squared error, in noise variances, counts as that many rows.
constexpr double kGrowthPerFit = 1.0 / 16, kMostRowsPerFit = 4096, kGreatSurprise = 25;

// After a batch that is much of the history, the prior is brought to rest.
constexpr int kMostFits = 8;
constexpr double kAtRest = 0.1;

// A discount is applied when it has mounted up to this, which spreads its cost.
constexpr double kDiscountStep = 0.92;

constexpr double kRecentRows = 8192;

// After a change, the earlier rows weigh this share of those since. Errors of these sizes, in
// spreads of the rewards, are put down to the model's own bias.
constexpr double kKeptAfterChange = 0.125, kLevelBias = 0.01, kContrastBias = 0.1;

// A prior that was fitted to many rows is too sure of itself when so few of them are left.
constexpr double kFewestForOldPrior = 100;

}  // namespace

void Model::learn(std::vector<Row> rows, const Poll& poll) {
  observations_ += std::ssize(rows);
  std::erase_if(rows, [](const Row& row) { return row.weight == 0; });
  const Index count = std::ssize(rows);
  if (settings_.discount == 1 && !settings_.forgets_on_change) {
    for (Index i = count - 1; i > 0; --i) std::swap(rows[i], rows[Index(lot() * (i + 1))]);
  }
  for (const Row& row : rows) {
    contexts.observe(row.context);
    items.observe(row.item);
    poll();
  }
  for (Row& row : rows) {
    learn_row(std::move(row));
    poll();
  }
  if (count < 2 || 8 * count < totals_.rows) return;
  for (int fit = 0; fit < kMostFits; ++fit) {
    const double moved = fit_prior();
    replay(std::min<Index>(count, std::ssize(rows_)), poll);
    if (moved < kAtRest) break;
  }
}

void Model::learn_row(Row fresh) {
  if ((unapplied_discount_ *= settings_.discount) < kDiscountStep) {
    fade(std::exchange(unapplied_discount_, 1));
  }
  if (!usual_position_ && settings_.family == Family::kGaussian) origin_ = fresh.reward;
  usual_position_ = std::min(fresh.position, usual_position_.value_or(fresh.position));
  make_room();
  Row& row = rows_.emplace_back(std::move(fresh));
  link(row);
  const Forecast forecast = step(row, true);

  const double expected = mean(forecast.mean), error = row.reward - expected;
  const double variance = settings_.family == Family::kGaussian
                              ? noise_variance_ * (1 + forecast.variance)
                              : expected * (1 - expected);
  const double typical = (totals_.weight + row.weight) / (totals_.rows + 1);
  const double surprise = error == 0 ? 0 : error * error / variance * row.weight / typical;
  const double visits = std::min({kVisits + kVisitsPerSurprise * surprise, 2.0 * rows_.size(),
                                  kMostWorkPerRow / row.entries.size()});
  error_sum_ += row.weight * error - error_sum_ / kRecentRows;
  error_size_ += row.weight * std::fabs(error) - error_size_ / kRecentRows;

  const double deviation = row.reward - totals_.reward_mean;
  totals_.rows += 1;
  totals_.weight += row.weight;
  totals_.reward_mean += row.weight / totals_.weight * deviation;
  totals_.reward_squares += row.weight * deviation * (row.reward - totals_.reward_mean);
  const bool belies_noise = settings_.family == Family::kGaussian &&
                            surprise > std::min(kGreatSurprise, totals_.rows / 8);
  rows_to_fit_ -= belies_noise ? std::max(1.0, surprise) : 1;
  const bool changed = settings_.forgets_on_change && has_changed(row, forecast);

  replay(visits);
  if (rows_to_fit_ <= 0 || changed) fit_prior();
}

void Model::replay(double visits, const Poll& poll) {
  for (Index left = visits + lot(); left > 0 && !rows_.empty(); --left) {
    revisit(rows_[Index(lot() * rows_.size())]);
    if (left % 64 == 0) poll();
  }
}

double Model::fit_prior() {
  rows_to_fit_ = std::min(kGrowthPerFit * totals_.rows, kMostRowsPerFit);
  if (settings_.family == Family::kGaussian && totals_.weight > 0) {
    // The rewards' own variance counts as one more row.
    const double typical = std::min(1.0, typical_weight());
    const double variance = reward_variance();
    double squares = totals_.folded_squares + typical * variance;
    double freedom = totals_.folded_freedom + typical;
    for (const Row& row : rows_) {
      squares += row.weight * row.residual * row.residual;
      freedom += row.weight * row.freedom;
    }
    noise_variance_ = variance > 0 ? squares / freedom : 0;
  }
  return prior_.fit(weights_, noise_variance_);
}

// Forgets, if the rewards have been off their forecasts for a while.
bool Model::has_changed(const Row& row, const Forecast& forecast) {
  const double expected = mean(forecast.mean), error = row.weight * (row.reward - expected);
  const double slope = settings_.family == Family::kGaussian ? 1 : expected * (1 - expected);
  const double variance =
      row.weight * noise_variance_ * slope * (1 + row.weight * slope * forecast.variance);
  const double spread = std::sqrt(reward_variance());
  // Where high and low rewards trade places, their mean stays and only their contrast falls.
  const double contrast =
      spread > 0 ? std::clamp((expected - totals_.reward_mean) / spread, -2.0, 2.0) : 0;
  if (!std::isfinite(error * error + variance + contrast)) return false;
  const double tolerance = row.weight * spread;
  const double level = level_changes_.observe(error, variance, kLevelBias * tolerance);
  const double fall =
      contrast_changes_.observe(error * contrast, variance * contrast * contrast,
                                kContrastBias * tolerance * std::fabs(contrast), true);
  const double factor = kKeptAfterChange * (level > 0 ? level : fall) / totals_.rows;
  if (!(factor > 0 && factor < 0.5)) return false;
  level_changes_ = contrast_changes_ = {};
  fade(factor);
  if (totals_.rows < kFewestForOldPrior) prior_ = Prior(settings_.family);
  return true;
}

}  // namespace lmcts::online::ranker
