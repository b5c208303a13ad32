#include "online/rewards/outliers.hpp"

#include <bit>

namespace lmcts::online {
namespace {

// In units of S. On the benchmark suite, a reward at the limit costs about three times the regret
// of a clean run, and one that is winsorised costs a quarter more.
constexpr double kLimit = 8, kLimitOfOneValue = 400, kWinsorised = 2;

// The first outlier widens the limit by this factor, and each further one squares the widening.
constexpr double kFirstWidening = 30, kMostWidening = 1e100;

// Fewer rewards, or ones that differ only by rounding, give no scale to judge by.
constexpr double kFewestRewards = 4, kRounding = 1e-9;

}  // namespace

bool OutlierFilter::accepts(double reward) const {
  const double root = std::sqrt(rewards_.squares), distinct = std::popcount(hashes_);
  if (rewards_.weight < kFewestRewards || root <= kRounding * std::fabs(rewards_.mean)) return true;
  const double limit = widening_ * (kLimit + kLimitOfOneValue / (distinct * distinct));
  return std::fabs(reward - rewards_.mean) <= limit * root;
}

void OutlierFilter::add(double reward) {
  const double before = rewards_.squares;
  rewards_.add({1, reward});
  hashes_ |= 1u << (std::bit_cast<std::uint64_t>(reward + 0.0) * 0x9E3779B97F4A7C15 >> 59);
  // The widened limit stays where it is, until S has grown into it.
  if (widening_ > 1 && before > 0) {
    widening_ = std::max(1.0, widening_ * std::sqrt(before / rewards_.squares));
  }
}

// The rewards are taken from the median outward. Once one is accepted, so are all nearer ones.
std::vector<Index> OutlierFilter::add_batch(std::span<double> rewards, const double* weights) {
  std::vector<Index> rows, outliers;
  for (Index row = 0; row < std::ssize(rewards); ++row) {
    if (!weights || weights[row] > 0) rows.push_back(row);
  }
  if (rows.empty()) return {};
  const auto middle = rows.begin() + std::ssize(rows) / 2;
  std::ranges::nth_element(rows, middle, {}, [&](Index row) { return rewards[row]; });
  std::ranges::sort(rows, {}, [&, median = rewards[*middle]](Index row) {
    return std::pair(std::fabs(rewards[row] - median), rewards[row]);
  });

  std::vector<double> winsorised;
  OutlierFilter unclipped = *this;
  for (const Index row : rows) {
    unclipped.add(rewards[row]);
    if (accepts(rewards[row])) {
      *this = unclipped;
      outliers.clear();
      winsorised.clear();
      continue;
    }
    const double reach = kWinsorised * std::sqrt(rewards_.squares);
    outliers.push_back(row);
    winsorised.push_back(std::clamp(rewards[row], rewards_.mean - reach, rewards_.mean + reach));
    add(winsorised.back());
    widening_ = std::min(kMostWidening, widening_ * std::max(widening_, kFirstWidening));
  }
  for (std::size_t k = 0; k < outliers.size(); ++k) rewards[outliers[k]] = winsorised[k];
  return outliers;
}

void OutlierFilter::archive(Archive& archive) {
  if (!archive.optional("rows", rewards_.weight > 0)) return;
  archive.number("rows", rewards_.weight, 1);
  archive.number("mean", rewards_.mean);
  archive.number("squares", rewards_.squares, 0);
  archive.count("hashes", hashes_, UINT32_MAX, 1);
  archive.number("widening", widening_, 1);
}

}  // namespace lmcts::online
