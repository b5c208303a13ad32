#include "online/ranker/prior.hpp"

namespace lmcts::online::ranker {
namespace {

// Before any evidence, a pool's pairs share this variance between them. The context's is
// in units of a large effect.
constexpr double kPoolVariance[] = {0.5, 1, 2};

// In log variance: how far a pair may lie from its pool's level, and that from where it started.
constexpr double kPairSpread = 2, kLevelSpread = 1.5;

constexpr double kLowestLogVariance = -14, kLongestStep = 1;
constexpr double kHighestLogVariance = 5;

// An item's own effects keep this share of their first variance, so that a new item is explored
// however alike the earlier ones were.
constexpr double kItemFloor = 0.2;

// Columns that matter alone are likelier to matter together: a cross inherits this share of each
// one's lead over its pool's level.
constexpr double kHeredity = 0.75;

constexpr double kPositionPrecision = 0.05;

struct PairEvidence {
  bool present = false;
  double gradient = 0, information = 0;
};

}  // namespace

// A gaussian intercept is all but free, so that the rewards' level does not matter.
Prior::Prior(Family family) : intercept_precision_(family == Family::kGaussian ? 1e-6 : 0.1) {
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
  precisions_[kIntercept] = intercept_precision_;
  precisions_[kPosition] = kPositionPrecision;
}

double Prior::fit(std::span<const sparse::Weight> weights, double noise_variance, double unit) {
  std::vector<PairEvidence> evidence(kPairs);
  for (const sparse::Weight& weight : weights) {
    const double prior = precisions_[pair_in(weight.group)],
                 variance = 1 / (prior + weight.precision);
    const double theta = weight.theta / weight.variance() * variance;
    const double determined = weight.precision * variance;
    PairEvidence& of_pair = evidence[pair_in(weight.group)];
    of_pair.present = true;
    if (noise_variance == 0) continue;
    of_pair.gradient += (prior * theta * theta / noise_variance - determined) / 2;
    of_pair.information += determined * determined / 2;
  }

  std::vector<Fitted> fitted;
  std::array<double, kPools> members{};
  for (Pair pair = 1; pair < kPosition; ++pair) {
    if (!evidence[pair].present) continue;
    fitted.push_back({pair, -std::log(precisions_[pair])});
    ++members[pool_of(pair)];
    // Where the variance is far too small, the expected information understates the curvature.
    evidence[pair].information += std::fabs(evidence[pair].gradient);
  }

  // A Newton step on the levels, with each pair's own deviation integrated out.
  const double tie = 1 / (kPairSpread * kPairSpread), level_tie = 1 / (kLevelSpread * kLevelSpread);
  std::array<double, kPools> start, pulls, precisions;
  for (int pool = 0; pool < kPools; ++pool) {
    start[pool] = std::log((pool == kContext ? unit : 1) * kPoolVariance[pool] /
                           std::max(1.0, members[pool]));
    pulls[pool] = level_tie * start[pool];
    precisions[pool] = level_tie;
  }
  const auto inherited = [&](Pair pair) {
    if (pool_of(pair) != kCross) return 0.0;
    const auto lead = [&](Pair parent) {
      return -std::log(precisions_[parent]) - levels_[pool_of(parent)];
    };
    return kHeredity * (lead(pair % kGroups) + lead(pair - pair % kGroups));
  };
  for (const auto& [pair, log_variance] : fitted) {
    const auto& [present, gradient, information] = evidence[pair];
    const double share = tie / (tie + information);
    pulls[pool_of(pair)] += share * (gradient + information * (log_variance - inherited(pair)));
    precisions[pool_of(pair)] += share * information;
  }
  const auto bounded = [&](Pool pool, double log_variance) {
    const double lowest = pool == kItem ? start[pool] + std::log(kItemFloor) : kLowestLogVariance;
    return std::clamp(log_variance, std::min(lowest, kHighestLogVariance), kHighestLogVariance);
  };
  for (const Pool pool : {kContext, kItem, kCross}) {
    levels_[pool] = bounded(pool, pulls[pool] / precisions[pool]);
  }

  double moved = 0;
  for (auto& [pair, log_variance] : fitted) {
    const auto& [present, gradient, information] = evidence[pair];
    const double gap = levels_[pool_of(pair)] + inherited(pair) - log_variance;
    const double step = (gradient + tie * gap) / (information + tie);
    const double next = bounded(pool_of(pair), log_variance + std::min(step, kLongestStep));
    moved = std::max(moved, std::fabs(next - log_variance));
    log_variance = next;
  }
  fitted_ = std::move(fitted);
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
