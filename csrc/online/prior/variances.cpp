#include "online/prior/variances.hpp"

namespace lmcts::online {
namespace {

using Grid = std::array<double, Evidence::kPoints>;

// The hyperprior's density in log v rises as v^kRise up to the expected variance, and falls as 1/v.
constexpr double kRise = 1.5;

// Scales log probabilities so that their exponentials sum to 1, and takes those.
Grid normalised(Grid logs) {
  const double highest = std::ranges::max(logs);
  double total = 0;
  for (double& value : logs) total += value = std::exp(value - highest);
  for (double& value : logs) value /= total;
  return logs;
}

}  // namespace

void Evidence::add(double precision, double precision_times_mean) {
  const double square = precision_times_mean * precision_times_mean;
  if (!(precision > 0 && precision < 1e100 && square < 1e200)) return;
  ++weights_;
  for (int i = 0; i < kPoints; ++i) {
    const double factor = 1 + variance_at(i) * precision;
    sums_[i] += variance_at(i) * square / factor;
    products_[i] *= factor;
  }
  if (products_[0] < 1e200) return;
  for (int i = 0; i < kPoints; ++i) sums_[i] -= std::log(std::exchange(products_[i], 1));
}

void Evidence::add(const Evidence& more) {
  for (int i = 0; i < kPoints; ++i) sums_[i] += 2 * more.log_likelihood(i);
  weights_ += more.weights_;
}

double Evidence::log_likelihood(int point) const {
  return (sums_[point] - std::log(products_[point])) / 2;
}

Vector fit_variances(std::span<const Evidence> groups, double expected) {
  Vector variances;
  for (const Evidence& group : groups) {
    Grid logs;
    for (int i = 0; i < Evidence::kPoints; ++i) {
      const double gap = std::log(Evidence::variance_at(i) / expected);
      logs[i] = group.log_likelihood(i) + std::min(kRise * gap, -gap);
    }
    const Grid posterior = normalised(logs);
    double mean = 0;
    for (int i = 0; i < Evidence::kPoints; ++i) mean += posterior[i] * Evidence::variance_at(i);
    variances.push_back(mean);
  }
  return variances;
}

}  // namespace lmcts::online
