// How rows enter the posterior, and how they leave the buffer.
#include <algorithm>
#include <cmath>
#include <type_traits>

#include "online/sparse/posterior.hpp"

namespace lmcts::sparse {
namespace {

// The row visits that each entry of a new row grants: to its own feature, and to the sweep that
// lets older features answer to it.
constexpr double kOwnVisits = 16;
constexpr Index kSweepVisits = 16;

// A shorter row grants the sweep as much as one of this length.
constexpr Index kFewestEntries = 10;

// The most passes that the sweep makes after one update, however small the problem.
constexpr int kMostPasses = 100;

// How many rows the typical weight follows.
constexpr Index kWeightMemory = 256;

}  // namespace

void Posterior::learn(const Rows& rows, Index first, Index last, const double* rewards,
                      const double* weights) {
  Index entries = 0;
  for (Index i = first; i < last; ++i) {
    ++totals_.observations;
    if (weights[i] == 0) continue;
    settings_.family == Family::kGaussian ? learn_row<Gaussian>(rows[i], rewards[i], weights[i])
                                          : learn_row<Bernoulli>(rows[i], rewards[i], weights[i]);
    entries += std::max<Index>(rows[i].size(), kFewestEntries);
  }
  if (entries == 0) return;
  update_sweep_.credit += kSweepVisits * entries;
  for (int pass = 0; pass < kMostPasses; ++pass) {
    const bool whole = mark_due(update_sweep_);
    step_due(Move::kModeAndChain);
    if (!whole) return;
  }
  update_sweep_.credit = 0;
}

// Fills `row_`, adding the features that are new.
void Posterior::link_row(std::span<const Entry> entries, double weight) {
  const auto slot_of = [&](std::uint32_t key, double origin = 0) {
    if (const std::uint32_t slot = features_.find(key); slot != kNone) return slot;
    Feature feature{.key = key};
    feature.set_origin(origin);
    feature.scale = feature.marks_presence();
    return features_.add(feature);
  };
  const auto link = [&](std::uint32_t slot, float value) {
    if (value == 0) return;
    Feature& feature = features_[slot];
    const double total = feature.weight + weight, scale = feature.scale;
    if (std::fabs(value) != scale) {
      const double mean_square = std::lerp(scale * scale, double{value} * value, weight / total);
      feature.scale = static_cast<float>(std::sqrt(mean_square));
    }
    feature.weight = saturated(total);
    row_.push_back({slot, value});
  };
  row_.clear();
  if (settings_.intercept) link(slot_of(kIntercept), 1);
  for (const Entry& entry : entries) {
    const std::uint32_t slot = slot_of(entry.index, settings_.ridge ? 0 : entry.value);
    if (!features_[slot].marks_presence()) {
      link(slot, static_cast<float>(entry.value));
      continue;
    }
    row_.push_back({slot, 1});
    if (const double distance = features_[slot].distance(entry.value)) {
      link(slot_of(entry.index | kDistance), static_cast<float>(distance));
    }
  }
}

template <class F>
void Posterior::learn_row(std::span<const Entry> entries, double reward, double weight) {
  link_row(entries, weight);
  const std::uint32_t twin = buffer_.twin(row_);
  while (twin == kNone && !row_.empty() && !buffer_.has_room(row_.size())) fold_oldest<F>();

  double predictor = 0, deviation = 0;
  for (const Link link : row_) {
    const Feature& feature = features_[link.at];
    predictor += feature.mode * link.value;
    deviation += double{feature.deviation} * link.value;
  }
  totals_.weight += weight;
  totals_.row_size =
      std::lerp(totals_.row_size, static_cast<double>(entries.size()), weight / totals_.weight);
  if (std::is_same_v<F, Gaussian>) track_noise(predictor, reward, weight);
  if (twin != kNone) {
    // The loss is linear in the reward, so equal rows merge exactly.
    Row& row = buffer_.row(twin);
    row.weight += weight;
    row.reward = std::lerp(row.reward, reward, weight / row.weight);
  } else if (!row_.empty()) {
    buffer_.push({predictor, F::mean(predictor), deviation, weight, reward}, row_, features_);
  }

  // A row that outweighs its neighbours cannot wait as long to be absorbed.
  double& typical = totals_.typical_weight;
  typical +=
      (weight - typical) / static_cast<double>(std::min(totals_.observations, kWeightMemory));
  const double visits = kOwnVisits * (weight > typical ? weight / typical : 1);
  for (const Link link : row_) {
    Column& column = buffer_.columns()[features_[link.at].column];
    if (column.update_credit + visits >= static_cast<double>(column.links.size())) {
      due_.push_back(&column);
      column.update_credit = 0;
    } else {
      column.update_credit += static_cast<std::uint32_t>(visits);
    }
  }
  step_due(Move::kModeAndChain);
}

// Replaces the oldest row's loss by its expansion around the mode, less the cross terms. The
// gradient there is unchanged, so the mode stays where it was.
template <class F>
void Posterior::fold_oldest() {
  const Row& row = buffer_.row(buffer_.place(0));
  for (const Link link : buffer_.links(buffer_.place(0))) {
    Feature& feature = features_[link.at];
    const double weighted = row.weight * link.value;
    const double curvature = weighted * link.value * F::variance(row.mean);
    feature.precision += curvature;
    feature.linear += curvature * feature.mode - weighted * (row.mean - row.reward);
  }
  buffer_.pop(features_);
}

// Each row's squared error before it is learned, over 1 + its leverage, adds up to twice the least
// loss. The leverage here leaves out the features' covariances.
void Posterior::track_noise(double predictor, double reward, double weight) {
  double variance = 0;
  for (const Link link : row_) {
    const Feature& feature = features_[link.at];
    const double own = prior_precision(feature.key, feature.scale) + feature.precision;
    const bool stored = feature.column != kNone;
    variance +=
        (stored ? buffer_.columns()[feature.column].step_size : 1 / own) * link.value * link.value;
  }
  const double error = reward - predictor, gap = reward - totals_.reward_mean;
  totals_.error_squares += error * error / (1 / weight + variance);
  totals_.reward_mean += gap * (weight / totals_.weight);
  totals_.reward_squares += weight * gap * (reward - totals_.reward_mean);
}

// Two rows' worth of the rewards' own variance keeps the early estimates from being too small.
double Posterior::noise_variance() const {
  if (settings_.noise_variance) return *settings_.noise_variance;
  if (!(totals_.reward_squares > 0)) return 1;
  const double variance = totals_.reward_squares / totals_.weight;
  return (2 * variance + totals_.error_squares) / (2 + totals_.weight);
}

}  // namespace lmcts::sparse
