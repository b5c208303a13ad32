#include "online/ranker/prior.hpp"

namespace lmcts::online::ranker {
namespace {

// Before any evidence, a pool's pairs share this variance between them. The context's is in units
// of a large effect.
constexpr double kPoolVariance[] = {1.5, 0.5, 2};

constexpr double kLowestLogVariance = -14, kHighestLogVariance = 5;

// An item's own effects keep this share of their first variance, so that a new item is explored
// however alike the earlier ones were.
constexpr double kItemFloor = 0.2;

// Columns that matter alone are likelier to matter together: a cross inherits this share of each
// one's lead over its pool's level.
constexpr double kHeredity = 0.75;

constexpr double kPositionPrecision = 0.05;

}  // namespace

Prior::Prior(Family family) : family_(family) {
  for (int pool = 0; pool < kPools; ++pool) levels_[pool] = std::log(kPoolVariance[pool] / 4);
  set_precisions();
}

Prior::Pool Prior::pool_of(Pair pair) {
  return pair < kGroups ? kItem : pair % kGroups == 0 ? kContext : kCross;
}

void Prior::set_precisions() {
  precisions_.assign(kPairs, std::exp(-levels_[kCross]));
  std::fill_n(precisions_.begin(), kGroups, std::exp(-levels_[kItem]));
  const double of_context = std::exp(-levels_[kContext]);
  for (int group = 1; group < kGroups; ++group) precisions_[pair_of(group, 0)] = of_context;
  for (const Fitted& each : fitted_) precisions_[each.pair] = std::exp(-each.log_variance);
  // A gaussian intercept is all but free, so that the rewards' level does not matter.
  precisions_[kIntercept] = family_ == Family::kGaussian ? 1e-6 : 0.1;
  precisions_[kPosition] = kPositionPrecision;
}

// In log variance.
double Prior::inherited(Pair pair) const {
  if (pool_of(pair) != kCross) return 0;
  const auto lead = [&](Pair parent) {
    return -std::log(precisions_[parent]) - levels_[pool_of(parent)];
  };
  return kHeredity * (lead(pair % kGroups) + lead(pair - pair % kGroups));
}

double Prior::fit(std::span<const sparse::Weight> weights, double noise_variance, double unit) {
  struct Member {
    Index place = -1;  // In its pool.
    double unit = 1;   // Of its variance.
  };
  std::vector<Member> members(kPairs);
  std::array<std::vector<Evidence>, kPools> pools;
  for (const sparse::Weight& weight : weights) {
    const Pair pair = pair_in(weight.group);
    if (pair == kIntercept || pair == kPosition) continue;
    std::vector<Evidence>& pool = pools[pool_of(pair)];
    Member& member = members[pair];
    if (member.place < 0) {
      member = {std::ssize(pool), pool_of(pair) == kContext ? unit : std::exp(inherited(pair))};
      pool.emplace_back();
    }
    if (noise_variance > 0)
      pool[member.place].add(likelihood_of(weight, family_)
                                 .over_noise(std::sqrt(noise_variance))
                                 .in_units(member.unit));
  }

  const auto bounded = [](double variance) {
    return std::clamp(std::log(variance), kLowestLogVariance, kHighestLogVariance);
  };
  std::array<Vector, kPools> variances;
  for (const Pool pool : {kContext, kItem, kCross}) {
    if (pools[pool].empty()) continue;
    const double expected = kPoolVariance[pool] / pools[pool].size();
    variances[pool] = fit_variances(pools[pool], expected, 0);
    double logs = 0;
    for (double& variance : variances[pool]) {
      if (pool == kItem) variance = std::max(variance, kItemFloor * expected);
      logs += std::log(pool == kContext ? unit * variance : variance);
    }
    levels_[pool] = bounded(std::exp(logs / pools[pool].size()));
  }

  // All pairs move at once, and two of them may explain the same thing, so each goes half way.
  double moved = 0;
  fitted_.clear();
  for (Pair pair = 0; pair < kPairs; ++pair) {
    const auto [place, own_unit] = members[pair];
    if (place < 0) continue;
    const double before = -std::log(precisions_[pair]);
    const double step = (bounded(own_unit * variances[pool_of(pair)][place]) - before) / 2;
    fitted_.push_back({pair, std::clamp(before + step, kLowestLogVariance, kHighestLogVariance)});
    moved = std::max(moved, std::fabs(step));
  }
  set_precisions();
  return moved;
}

void Prior::archive(Archive& archive) {
  const auto itself = [](double& level) -> double& { return level; };
  archive.each("prior.levels", levels_, itself, kLowestLogVariance, kHighestLogVariance);
  archive.length("prior.count", fitted_, "prior.pair");
  archive.each("prior.pair", fitted_, &Fitted::pair, 1, kPosition - 1);
  archive.each("prior.log_variance", fitted_, &Fitted::log_variance, kLowestLogVariance,
               kHighestLogVariance);
  set_precisions();
}

}  // namespace lmcts::online::ranker
