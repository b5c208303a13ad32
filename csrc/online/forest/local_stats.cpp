#include "online/forest/local_stats.hpp"

namespace lmcts::online::forest {
namespace {

using Floats = Vec<float>;

// A branch lies this many levels above the leaf, and a ancestor twice as many.
constexpr int kLevelsUp = 2;

// A node's mean residual is shrunk as if by this many more rows with none.
constexpr float kSmallNodeRows = 3, kLargeNodeRows = 8;

// So many neighbours are the closest. The next one counts half as much as the first.
constexpr Index kClosest = 4;

void add_to(float* total, Floats values) { store(total, load(total) + values); }

}  // namespace

void LocalStats::ask(const Tree& tree, int index, const float* row, const Sample::Entry* left_out,
                     const Units& units) {
  const Tree::Path path = tree.path(row);
  const float scale = moderate(tree.units().size / units.size),
              shift = units.of(tree.units().centre);
  const Index stride = stride_;
  if (left_out) {
    own_[left_out->action] = left_out->weight;
    own_[stride + left_out->action] = left_out->weight * tree.units().of(left_out->reward);
    own_[2 * stride + left_out->action] = left_out->weight * left_out->residuals[index];
  }
  struct Totals {
    Floats weight, reward, residual;
  };
  const auto totals = [&](int level, Index a) {
    const float* cells = tree.totals(path.nodes[std::max(0, level)]) + a;
    const auto total = [&](int which) {
      return load(cells + which * tree.stride()) - load(&own_[which * stride + a]);
    };
    const Floats weight = clamp_lanes(total(Tree::kWeight), 0.f, 1e30f);
    return Totals{weight, scale * total(Tree::kReward) + shift * weight,
                  scale * total(Tree::kResidual)};
  };

  const int leaf = path.length - 1;
  for (const auto& [level, first] : {std::pair(leaf, kLeafSum), {leaf - kLevelsUp, kBranchSum}}) {
    Floats weights{}, rewards{};
    for (Index a = 0; a < stride; a += kLanes<float>) {
      const Totals here = totals(level, a);
      weights += here.weight;
      rewards += here.reward;
    }
    const float all_weight = sum(weights), all_reward = sum(rewards), share = 1 / (all_weight + 1);
    for (Index a = 0; a < stride; a += kLanes<float>) {
      const Totals here = totals(level, a);
      const Floats shrink = 1 / (here.weight + 1);
      add_to(line(first) + a, here.reward * shrink);
      add_to(line(first + 1) + a, here.weight * shrink);
      add_to(line(first + 2) + a, (all_reward - here.reward) * share);
      add_to(line(first + 3) + a, (all_weight - here.weight) * share);
      add_to(line(first + 4) + a, here.residual / (here.weight + kSmallNodeRows));
      if (first == kBranchSum) add_to(line(kWeightNearby) + a, here.weight);
    }
  }
  for (Index a = 0; a < stride; a += kLanes<float>) {
    const Totals ancestor = totals(leaf - 2 * kLevelsUp, a), region = totals(path.region, a);
    add_to(line(kAncestorResidual) + a, ancestor.residual / (ancestor.weight + kLargeNodeRows));
    add_to(line(kRegionResidual) + a, region.residual / (region.weight + kLargeNodeRows));
    const Totals root = totals(0, a);
    add_to(line(kOverallMean) + a, root.reward / (root.weight + 1));
    add_to(line(kUntried) + a, 1 / ((1 + region.weight) * (1 + region.weight)));
  }
}

bool LocalStats::take(const float* row, std::span<const Tree> trees, const Sample& sample,
                      std::span<const Index> nearest, const Sample::Entry* left_out,
                      const Units& units, Index actions) {
  stride_ = round_up(actions, Tree::kActionBlock);
  lines_.assign(kLines * stride_, 0);
  own_.assign(Tree::kTotals * stride_, 0);
  int asked = 0;
  for (int t = 0; t < std::ssize(trees); ++t) {
    if (trees[t].empty() || (left_out && left_out->shaped >> t & 1)) continue;
    ask(trees[t], t, row, left_out, units);
    ++asked;
  }
  const float share = 1.f / std::max(1, asked);
  for (Index i = 0; i < kTreeLines * stride_; ++i) lines_[i] *= share;

  near_sum_ = near_weight_ = 0;
  for (Index rank = 0; rank < std::ssize(nearest); ++rank) {
    const Sample::Entry& entry = sample[nearest[rank]];
    const float reward = units.of(entry.reward),
                weight = entry.weight * kClosest / (rank + kClosest);
    line(kNearSum)[entry.action] += weight * reward;
    line(kNearWeight)[entry.action] += weight;
    near_sum_ += weight * reward;
    near_weight_ += weight;
    if (rank >= kClosest) continue;
    line(kClosestSum)[entry.action] += weight * reward;
    line(kClosestWeight)[entry.action] += weight;
  }
  return asked > 0;
}

void LocalStats::features(Index action, double mean, Vector& out) const {
  const auto get = [&](Line which) { return at(which, action); };
  const auto shrunk = [&](Line sum, Line weight) {
    return (get(sum) - get(weight) * mean) / (get(weight) + 1);
  };
  out = {get(kLeafSum) - get(kLeafShare) * mean,
         get(kBranchSum) - get(kBranchShare) * mean,
         get(kLeafResidual),
         get(kBranchResidual),
         get(kAncestorResidual),
         get(kRegionResidual),
         get(kLeafOthersSum),
         get(kBranchOthersSum),
         get(kLeafOthersShare),
         get(kBranchOthersShare),
         shrunk(kClosestSum, kClosestWeight),
         shrunk(kNearSum, kNearWeight),
         (near_sum_ - get(kNearSum)) / (near_weight_ + 1),
         (near_weight_ - get(kNearWeight)) / (near_weight_ + 1)};
  out.resize(StackingRidge::kFeatures);
}

}  // namespace lmcts::online::forest
