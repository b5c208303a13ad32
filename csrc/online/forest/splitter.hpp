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
    candidates_.clear();
    const Index width = sample_.width();
    const Index wanted = std::min(kMostCandidates, 4 + width / 2);
    for (Index tried = 0; std::ssize(candidates_) < wanted && tried < 4 * wanted; ++tried) {
      const auto feature = static_cast<std::int32_t>(1 + below(width - 1));
      const float a = sample_.row(rows[below(std::ssize(rows))])[feature];
      const float b = sample_.row(rows[below(std::ssize(rows))])[feature];
      if (a == b) continue;
      const float low = std::min(a, b), high = std::max(a, b);
      const float between = low + (high - low) * (random() * 0x1p-32f);
      candidates_.push_back({feature, between < high ? between : low});
    }
    std::optional<Split> best;
    float best_gain = -1;
    const Index found = std::ssize(candidates_);
    if (found > 0) candidates_.resize(round_up(found, kLanes<float>), candidates_[0]);
    for (Index first = 0; first < found; first += kLanes<float>) {
      const Floats gain = gains(&candidates_[first]);
      for (Index k = first; k < std::min<Index>(found, first + kLanes<float>); ++k) {
        if (!(gain[k - first] > best_gain)) continue;
        best = candidates_[k];
        best_gain = gain[k - first];
      }
    }
    return best;
  }

 private:
  using Floats = Vec<float>;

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

  // Σ sum²/(1 + weight) over the actions and the two sides, for one split in each lane.
  Floats gains(const Split* splits) {
    constexpr Index kLength = kLanes<float>;
    right_.assign(whole_.size() * 2 * kLength, 0);
    Floats thresholds{}, all_right{}, total{};
    for (int k = 0; k < kLength; ++k) thresholds[k] = splits[k].threshold;
    for (const Judge& judge : judges_) {
      const Floats values = [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
        return Floats{judge.row[splits[Lane].feature]...};
      }(std::make_integer_sequence<int, kLength>{});
      const auto goes_right = values > thresholds;
      float* side = &right_[judge.place * 2 * kLength];
      store(side, load(side) + (goes_right ? splat(judge.weight) : Floats{}));
      store(side + kLength, load(side + kLength) + (goes_right ? splat(judge.value) : Floats{}));
    }
    float all = 0;
    for (Index k = 0; k < std::ssize(whole_); ++k) {
      all_right += load(&right_[k * 2 * kLength]);
      all += whole_[k].weight;
    }
    for (Index k = 0; k < std::ssize(whole_); ++k) {
      const Floats weight = load(&right_[k * 2 * kLength]);
      const Floats right = load(&right_[(k * 2 + 1) * kLength]), left = whole_[k].sum - right;
      total += right * right / (1 + (by_residual() ? weight : all_right)) +
               left * left / (1 + (by_residual() ? whole_[k].weight - weight : all - all_right));
    }
    return total;
  }

  const Sample& sample_;
  int index_;
  Units units_;
  std::uint64_t state_;
  std::vector<Index> places_, present_;
  std::vector<Judge> judges_;
  std::vector<Side> whole_;
  std::vector<Split> candidates_;
  std::vector<float> right_;  // For each action present, a vector of weights and one of sums.
};

}  // namespace lmcts::online::forest
