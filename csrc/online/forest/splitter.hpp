// Chooses a node's split: the best of a few random ones, judged on a few of the node's rows.
#pragma once

#include <optional>

#include "online/features/cells.hpp"
#include "online/forest/tree.hpp"

namespace lmcts::online::forest {

struct Split {
  std::int32_t feature;
  float threshold;
};

class Splitter {
 public:
  Splitter(const Sample& sample, int index, Index actions, const Units& units, std::uint64_t seed)
      : sample_(sample), index_(index), units_(units), state_(seed), places_(actions, -1) {}

  // SplitMix64, which is several times quicker than Philox for one word.
  std::uint32_t random() { return mix(state_ += 0x9E3779B97F4A7C15u) >> 32; }
  Index below(Index limit) { return static_cast<Index>(std::uint64_t{random()} * limit >> 32); }

  // `rows` are in random order. Only those that may shape this tree are judged by their rewards.
  std::optional<Split> best(std::span<const std::int32_t> rows) {
    gather(rows);
    std::optional<Split> best;
    float best_gain = -1;
    const Index width = sample_.width();
    const Index wanted = std::min(kMostCandidates, 4 + width / 2);
    for (Index tried = 0, found = 0; found < wanted && tried < 4 * wanted; ++tried) {
      const auto feature = static_cast<std::int32_t>(1 + below(width - 1));
      const float a = sample_.row(rows[below(std::ssize(rows))])[feature];
      const float b = sample_.row(rows[below(std::ssize(rows))])[feature];
      if (a == b) continue;
      ++found;
      const float low = std::min(a, b), high = std::max(a, b);
      const float between = low + (high - low) * (random() * 0x1p-32f);
      const Split split{feature, between < high ? between : low};
      if (const float gain = this->gain(split); gain > best_gain) best = split, best_gain = gain;
    }
    return best;
  }

 private:
  static constexpr Index kMostCandidates = 64, kFewestJudges = 64, kMostJudges = 1024;

  struct Judge {
    const float* row;
    Index place;  // Of its action, among those present.
    float weight, value;
  };
  struct Side {
    float weight = 0, sum = 0;
  };

  void gather(std::span<const std::int32_t> rows) {
    for (const Index action : present_) places_[action] = -1;
    present_.clear();
    judges_.clear();
    whole_.clear();
    const Index most = std::clamp<Index>(std::ssize(rows) / 4, kFewestJudges, kMostJudges);
    for (const std::int32_t i : rows) {
      const Sample::Entry& entry = sample_[i];
      if (!(entry.shaped >> index_ & 1)) continue;
      Index& place = places_[entry.action];
      if (place < 0) {
        place = std::ssize(present_);
        present_.push_back(entry.action);
        whole_.emplace_back();
      }
      const float value = by_residual() ? entry.residuals[index_] : units_.of(entry.reward) + 1;
      judges_.push_back({sample_.row(i), place, entry.weight, entry.weight * value});
      whole_[place].weight += entry.weight;
      whole_[place].sum += entry.weight * value;
      if (std::ssize(judges_) == most) break;
    }
  }

  // Half of the trees part rows by where the linear model errs. The others part them by which
  // action pays, which also keeps apart regions where it is right for different reasons.
  bool by_residual() const { return index_ < kTrees / 2; }

  float gain(const Split& split) {
    right_.assign(whole_.size(), {});
    for (const Judge& judge : judges_) {
      const float goes_right = judge.row[split.feature] > split.threshold;
      right_[judge.place].weight += goes_right * judge.weight;
      right_[judge.place].sum += goes_right * judge.value;
    }
    float total = 0, all_right = 0, all_left = 0;
    for (Index k = 0; k < std::ssize(whole_); ++k) {
      all_right += right_[k].weight;
      all_left += whole_[k].weight - right_[k].weight;
    }
    for (Index k = 0; k < std::ssize(whole_); ++k) {
      const Side right = right_[k],
                 left{whole_[k].weight - right.weight, whole_[k].sum - right.sum};
      total += right.sum * right.sum / (1 + (by_residual() ? right.weight : all_right)) +
               left.sum * left.sum / (1 + (by_residual() ? left.weight : all_left));
    }
    return total;
  }

  const Sample& sample_;
  int index_;
  Units units_;
  std::uint64_t state_;
  std::vector<Index> places_, present_;
  std::vector<Judge> judges_;
  std::vector<Side> whole_, right_;
};

}  // namespace lmcts::online::forest
