#include "online/prior/variances.hpp"

#include <numeric>
#include <utility>

namespace lmcts::online {
namespace {

using Grid = std::array<double, Evidence::kPoints>;

// The values below are from a factorial experiment on the tuning families of bench/suite.

// Up to the expected variance, the hyperprior's density in log v rises as this power of v, for a
// group's own variance and for the pool's. Beyond it, the density falls as 1/v.
constexpr double kOwnRise = 1, kPooledRise = 0.5;

// About so many groups of a pool are expected to have a variance of their own.
constexpr double kGroupsApart = 2;

// Scales log probabilities so that their exponentials sum to 1, and takes those.
Grid normalised(Grid logs) {
  const double highest = std::ranges::max(logs);
  double total = 0;
  for (double& value : logs) total += value = std::exp(value - highest);
  for (double& value : logs) value /= total;
  return logs;
}

}  // namespace

void Evidence::add(const Likelihood& weight) {
  const auto [precision, precision_times_mean, curvature] = weight;
  const double square = precision_times_mean * precision_times_mean;
  if (!(precision > 0 && precision < 1e100 && square < 1e200)) return;
  ++weights_;
  precisions_ += curvature;
  for (int i = 0; i < kPoints; ++i) {
    sums_[i] += variance_at(i) * square / (1 + variance_at(i) * precision);
    products_[i] *= 1 + variance_at(i) * curvature;
  }
  if (products_[0] < 1e200) return;
  for (int i = 0; i < kPoints; ++i) sums_[i] -= std::log(std::exchange(products_[i], 1));
}

double Evidence::log_likelihood(int point) const {
  return (sums_[point] - std::log(products_[point])) / 2;
}

Vector fit_variances(std::span<const Evidence> groups, double expected, double widening) {
  const double count = groups.size();
  Grid own, pooled;  // The chances of a group's own variance, and the log chances of the pool's.
  for (int i = 0; i < Evidence::kPoints; ++i) {
    const double gap = std::log(Evidence::variance_at(i) / expected);
    own[i] = std::min(kOwnRise * gap, -gap);
    pooled[i] = std::min(kPooledRise * gap, -gap);
  }
  own = normalised(own);
  const double apart = kGroupsApart / (kGroupsApart + count - 1);

  std::vector<Grid> likelihoods;
  Vector alone;  // ε times each group's marginal likelihood under a variance of its own.
  for (const Evidence& group : groups) {
    Grid logs;
    for (int i = 0; i < Evidence::kPoints; ++i) logs[i] = group.log_likelihood(i);
    const Grid& likelihood = likelihoods.emplace_back(normalised(logs));
    alone.push_back(apart * std::inner_product(own.begin(), own.end(), likelihood.begin(), 0.0));
    for (int i = 0; i < Evidence::kPoints; ++i) {
      pooled[i] += std::log((1 - apart) * likelihood[i] + alone.back());
    }
  }
  pooled = normalised(pooled);

  // The one variance that shrinks a typical weight as the posterior over v does on average.
  Vector variances;
  for (std::size_t g = 0; g < groups.size(); ++g) {
    Grid chances;
    double chance_apart = 0, kept = 0, shrunk = 0;
    for (int i = 0; i < Evidence::kPoints; ++i) {
      const double together = (1 - apart) * likelihoods[g][i];
      chances[i] = pooled[i] * together / (together + alone[g]);
      chance_apart += pooled[i] * alone[g] / (together + alone[g]);
    }
    for (int i = 0; i < Evidence::kPoints; ++i) {
      const double v = Evidence::variance_at(i);
      const double chance =
          chances[i] + chance_apart * apart * own[i] * likelihoods[g][i] / alone[g];
      kept += chance * v / (1 + v * groups[g].mean_precision());
      shrunk += chance / (1 + v * groups[g].mean_precision());
    }
    variances.push_back(kept / shrunk * (1 + widening * std::pow(1 - shrunk, 4)));
  }
  return variances;
}

}  // namespace lmcts::online
