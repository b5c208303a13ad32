#include "online/forest/local_stats.hpp"

#include "online/forest/neighbours.hpp"

namespace lmcts::online::forest {
namespace {

using Floats = Vec<float>;

// The nodes of a path that are asked. A branch lies kLevelsUp above the leaf, and an ancestor twice
// as many. The region is the last large node.
enum Asked { kLeaf, kBranch, kAncestor, kRegion, kAsked };
constexpr int kLevelsUp = 2;

// A node's mean residual is shrunk as if by this many more rows with none.
constexpr float kSmallNodeRows = 3, kLargeNodeRows = 8;

// So many neighbours are the closest. The next one counts half as much as the first.
constexpr Index kClosest = 4;

}  // namespace

LMCTS_INLINE void LocalStats::add_tree(const Tree& tree, int index,
                                       const float* const (&nodes)[kAsked],
                                       const Sample::Entry* left_out, const Units& units) {
  const float scale = moderate(tree.units().size / units.size),
              shift = units.of(tree.units().centre);
  const Index stride = tree.stride();
  const float own_weight = left_out ? left_out->weight : 0,
              own_reward = left_out ? own_weight * tree.units().of(left_out->reward) : 0,
              own_residual = left_out ? own_weight * left_out->residuals[index] : 0;

  struct Totals {
    Floats weight, reward, residual;
  };
  const auto totals = [&](int k, Index a) __attribute__((always_inline)) {
    const auto is_own = lane_numbers<std::int32_t>() == (left_out ? int(left_out->action - a) : -1);
    const auto others = [&](int which, float own) {
      return load(nodes[k] + which * stride + a) - (is_own ? splat(own) : Floats{});
    };
    const Floats weight = clamp_lanes(others(Tree::kWeight, own_weight), 0.f, 1e30f);
    return Totals{weight, scale * others(Tree::kReward, own_reward) + shift * weight,
                  scale * others(Tree::kResidual, own_residual)};
  };

  // Of all actions, in the leaf and in the branch.
  float all_weight[2], all_reward[2];
  LMCTS_UNROLL(k, 2) {
    Floats weights{}, rewards{};
    for (Index a = 0; a < stride; a += kLanes<float>) {
      weights += totals(k, a).weight;
      rewards += totals(k, a).reward;
    }
    all_weight[k] = sum(weights);
    all_reward[k] = sum(rewards);
  }

  Index a = first_ * kLanes<float>;
  for (auto block = blocks_.begin(); block != blocks_.end(); ++block, a += kLanes<float>) {
    Floats weight[kAsked], reward[kAsked], residual[kAsked];
    LMCTS_UNROLL(k, kAsked) {
      const Totals here = totals(k, a);
      weight[k] = here.weight;
      reward[k] = here.reward;
      residual[k] = here.residual;
    }
    Floats* line = block->lines;
    LMCTS_UNROLL(k, 2) {
      const Floats shrink = 1 / (weight[k] + 1);
      const float share = 1 / (all_weight[k] + 1);
      line[kLeafSum + k] += reward[k] * shrink;
      line[kLeafShare + k] += weight[k] * shrink;
      line[kLeafOthersSum + k] += (all_reward[k] - reward[k]) * share;
      line[kLeafOthersShare + k] += (all_weight[k] - weight[k]) * share;
      line[kLeafResidual + k] += residual[k] / (weight[k] + kSmallNodeRows);
    }
    line[kAncestorResidual] += residual[kAncestor] / (weight[kAncestor] + kLargeNodeRows);
    line[kRegionResidual] += residual[kRegion] / (weight[kRegion] + kLargeNodeRows);
    line[kWeightNearby] += weight[kBranch];
  }
}

void LocalStats::add_neighbours(const Sample& sample, std::span<const Index> nearest,
                                const Units& units) {
  std::int32_t actions[Neighbours::kNearest];
  float weights[Neighbours::kNearest], rewards[Neighbours::kNearest], all_weight = 0, all_sum = 0;
  for (Index rank = 0; rank < std::ssize(nearest); ++rank) {
    const Sample::Entry& entry = sample[nearest[rank]];
    actions[rank] = entry.action;
    all_weight += weights[rank] = entry.weight * kClosest / (rank + kClosest);
    all_sum += rewards[rank] = weights[rank] * units.of(entry.reward);
  }
  auto lanes = lane_numbers<std::int32_t>() + int(first_ * kLanes<float>);
  for (auto block = blocks_.begin(); block != blocks_.end(); ++block, lanes += kLanes<float>) {
    Floats weight{}, total{}, *line = block->lines;
    Index rank = 0;
    LMCTS_UNROLL(k, 2) {
      for (; rank < std::min<Index>(k == 0 ? kClosest : Neighbours::kNearest, std::ssize(nearest));
           ++rank) {
        weight += lanes == actions[rank] ? splat(weights[rank]) : Floats{};
        total += lanes == actions[rank] ? splat(rewards[rank]) : Floats{};
      }
      line[kClosestSum + k] = total / (weight + 1);
      line[kClosestShare + k] = weight / (weight + 1);
    }
    line[kNearOthersSum] = (all_sum - total) / (all_weight + 1);
    line[kNearOthersShare] = (all_weight - weight) / (all_weight + 1);
  }
}

void LocalStats::take(const Trees& trees, const Paths& paths, const Sample& sample,
                      std::span<const Index> nearest, const Sample::Entry* left_out,
                      const Units& units, std::span<const Index> actions) {
  const auto [lowest, highest] = std::ranges::minmax(actions);
  first_ = lowest / kLanes<float>;
  blocks_.assign(highest / kLanes<float> + 1 - first_, {});

  // The deep nodes are seldom in the cache, so all are asked for before any is read.
  for (const Index place : nearest) __builtin_prefetch(&sample[place]);
  const float* nodes[kTrees][kAsked];
  for (int k = 0; k < paths.count; ++k) {
    const Tree& tree = trees[paths.tree[k]];
    const int leaf = paths.leaf_level[k];
    int region = 0;
    while (region < leaf && tree.is_large(paths.nodes[region + 1][k])) ++region;
    const int levels[] = {leaf, leaf - kLevelsUp, leaf - 2 * kLevelsUp, region};
    LMCTS_UNROLL(j, kAsked) nodes[k][j] = tree.totals(paths.nodes[std::max(0, levels[j])][k]);
    for (Index cell = 0; cell < Tree::kTotals * tree.stride(); cell += 16) {
      LMCTS_UNROLL(j, kRegion) __builtin_prefetch(nodes[k][j] + cell);
    }
  }
  for (int k = 0; k < paths.count; ++k) {
    add_tree(trees[paths.tree[k]], paths.tree[k], nodes[k], left_out, units);
  }
  for (Block& block : blocks_) {
    for (Floats& line : block.lines) line *= 1.f / std::max(1, paths.count);
  }
  add_neighbours(sample, nearest, units);
}

void LocalStats::features(Index action, double mean, Vector& out) const {
  for (int k = 0; k < kFeatures; ++k) out[k] = at(k, action);
  for (const auto& [total, share] : kShrunk) out[total] -= at(share, action) * mean;
}

void LocalStats::weigh(const Vector& coefficients) {
  weighted_.assign(blocks_.size() * kLanes<float>, 0);
  weighted_shares_ = weighted_;
  for (std::size_t a = 0; a < weighted_.size(); a += kWidth) {
    const auto line = [&, &block = blocks_[a / kLanes<float>]](int k) {
      return load_as<double>(reinterpret_cast<const float*>(&block.lines[k]) + a % kLanes<float>);
    };
    Vec<double> sums{}, shares{};
    LMCTS_UNROLL(k, kFeatures) sums += coefficients[k] * line(k);
    for (const auto& [total, share] : kShrunk) shares += coefficients[total] * line(share);
    store(&weighted_[a], sums);
    store(&weighted_shares_[a], shares);
  }
}

}  // namespace lmcts::online::forest
