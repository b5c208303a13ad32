// A randomised tree over the contexts, which all actions share. Each node totals, for each action,
// the weight, the rewards and the linear model's residuals of the rows that reached it.
#pragma once

#include <span>

#include "online/forest/sample.hpp"

namespace lmcts::online::forest {

// What rewards are measured from, and in.
struct Units {
  double centre = 0, size = 1;

  float of(double reward) const { return moderate((reward - centre) / size); }
};

class Tree {
 public:
  static constexpr int kMostLevels = 32;
  static constexpr Index kActionBlock = 8;

  struct Path {
    std::array<std::int32_t, kMostLevels> nodes;
    int length = 0;
    int region = 0;  // The level of its last node that was grown from many rows.
  };

  // Each is a row of `stride()` numbers, one for each action.
  enum Total { kWeight, kReward, kResidual, kTotals };

  bool empty() const { return nodes_.empty(); }
  const Units& units() const { return units_; }
  Index stride() const { return stride_; }
  bool splits_on(Index feature) const;

  // `index` is this tree's place in the entries, whose residuals must be in `units`.
  void grow(Sample& sample, int index, Index actions, const Units& units, Stream& stream);

  // From the root to the row's leaf.
  Path path(const float* row) const {
    Path path;
    std::int32_t at = 0;
    while (true) {
      const Node& node = nodes_[at];
      path.region = node.large ? path.length : path.region;
      path.nodes[path.length++] = at;
      if (node.children == 0 || path.length == kMostLevels) return path;
      at = node.children + (row[node.feature] > node.threshold);
    }
  }

  const float* totals(Index node) const { return &totals_[node * kTotals * stride_]; }
  void add(const float* row, const Sample::Entry& entry, int index);

  // Makes room for more actions, or else empties the tree, to be grown again with fewer nodes.
  void widen(Index actions);

  // The action `last` takes the place of this one.
  void drop_action(Index action, Index last);

  void archive(Archive& archive, Index width, Index actions);

 private:
  struct Node {
    float threshold = 0;
    std::uint16_t feature = 0;
    bool large = false;
    std::int32_t children = 0;  // The first of two, or 0 for a leaf.
  };

  void count(Index node, const Sample::Entry& entry, int index);

  std::vector<Node> nodes_;
  std::vector<float> totals_;
  Index stride_ = 0;
  Units units_;
};

}  // namespace lmcts::online::forest
