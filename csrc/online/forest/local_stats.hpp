// How the rows near one context fared under each action, as features for the stacking regression.
//
// Rewards are in standard deviations from their mean. Each action's own rows say whether it beats
// its linear mean here. The other actions' rows may say as much, as where only one can be right.
#pragma once

#include "online/forest/stacking.hpp"
#include "online/forest/tree.hpp"

namespace lmcts::online::forest {

class LocalStats {
 public:
  // `left_out` is the sample's own entry for the row, if it has one. A tree that the row helped to
  // shape is then not asked. False if no tree was.
  bool take(const float* row, std::span<const Tree> trees, const Sample& sample,
            std::span<const Index> nearest, const Sample::Entry* left_out, const Units& units,
            Index actions);

  // For an action whose linear mean is `mean`.
  void features(Index action, double mean, Vector& out) const;

  // The weight of the action's rows close by.
  double weight_nearby(Index action) const { return at(kWeightNearby, action); }
  // From 1, where the action has no row in the whole region, down to 0.
  double untried(Index action) const { return at(kUntried, action); }
  // Of all the action's rows.
  double overall_mean(Index action) const { return at(kOverallMean, action); }

 private:
  // An action's rows are shrunk toward its linear mean: the hint is Sum − Share·mean.
  enum Line {
    kLeafSum,
    kLeafShare,
    kLeafOthersSum,
    kLeafOthersShare,
    kLeafResidual,
    kBranchSum,
    kBranchShare,
    kBranchOthersSum,
    kBranchOthersShare,
    kBranchResidual,
    kAncestorResidual,
    kRegionResidual,
    kWeightNearby,
    kUntried,
    kOverallMean,
    kTreeLines,
    kClosestSum = kTreeLines,
    kClosestWeight,
    kNearSum,
    kNearWeight,
    kLines,
  };

  float* line(int which) { return &lines_[which * stride_]; }
  double at(int which, Index action) const { return lines_[which * stride_ + action]; }
  void ask(const Tree& tree, int index, const float* row, const Sample::Entry* left_out,
           const Units& units);

  Index stride_ = 0;
  std::vector<float> lines_, own_;
  double near_sum_ = 0, near_weight_ = 0;  // Of all actions.
};

}  // namespace lmcts::online::forest
