// The rows that the trees are grown from: a uniform sample of all rows, or with a discount one that
// favours recent rows as the discount does.
//
// Cross-validation would take a row that was sent twice as proof of itself. So an exact copy adds
// to the weight of its original, unless that context recurs with other outcomes too.
#pragma once

#include <array>
#include <unordered_map>

#include "online/features/cells.hpp"
#include "online/features/merge.hpp"
#include "online/stream.hpp"

namespace lmcts::online::forest {

inline constexpr int kTrees = 8;

// A float that sums of many such cannot overflow.
inline float moderate(double value, double limit = 1e6) {
  return static_cast<float>(std::clamp(value, -limit, limit));
}

class Sample {
 public:
  static constexpr Index kMostRows = 32'768, kMostBytes = Index{16} << 20;

  struct Entry {
    double reward = 0;
    float weight = 0;
    std::int32_t action = 0;
    double tag = 0;    // The base model's own, such as the row's number or its forecast.
    Index number = 0;  // At least so many observations came before it.
    // Bit t is set if the row helped to choose tree t's splits.
    std::uint32_t shaped = 0;
    // What each tree counted as its residual, in that tree's units.
    std::array<float, kTrees> residuals = {};
  };

  explicit Sample(double discount) : discount_(discount) {}

  Index size() const { return std::ssize(entries_); }
  Index width() const { return width_; }
  const float* row(Index i) const { return values_.data() + i * width_; }
  Entry& operator[](Index i) { return entries_[i]; }
  const Entry& operator[](Index i) const { return entries_[i]; }

  void widen(Index width) {
    while (size() > capacity(width)) remove(size() - 1);
    std::vector<float> wider(size() * width);
    for (Index i = 0; i < size(); ++i) std::copy_n(row(i), width_, wider.data() + i * width);
    values_ = std::move(wider);
    width_ = width;
    index_contexts();
  }

  void merge(const Merge& merge) {
    for (Index i = 0; i < size(); ++i) merge.apply(values_.data() + i * width_);
    index_contexts();
  }

  // Drops an action's rows, and gives its number to the action `last`.
  void drop_action(Index action, Index last) {
    const Index before = size();
    for (Index i = size() - 1; i >= 0; --i) {
      if (entries_[i].action == action) {
        remove(i);
      } else if (entries_[i].action == last) {
        entries_[i].action = static_cast<std::int32_t>(action);
      }
    }
    offered_ = before > 0 ? offered_ * size() / before : 0;
    index_contexts();
  }

  void drop_before(Index number) {
    const Index before = size();
    for (Index i = size() - 1; i >= 0; --i) {
      if (entries_[i].number < number) remove(i);
    }
    offered_ = before > 0 ? offered_ * size() / before : 0;
    index_contexts();
  }

  // The place of a row that was offered, or −1. It is the nearest, by the Canberra distance, of
  // those with this action and about this reward. A full sample has it only by chance.
  Index find(const double* features, Index action, double reward, double tolerance,
             Stream& stream) const {
    if (size() >= capacity(width_) && stream.uniform() * offered_ > size()) return -1;
    Index found = -1;
    double least = width_;
    for (Index i = 0; i < size() && least > 0; ++i) {
      const Entry& entry = entries_[i];
      if (entry.action != action || std::fabs(entry.reward - reward) > tolerance) continue;
      double distance = 0;
      for (Index j = 1; j < width_ && distance < least; ++j) {
        const double a = row(i)[j], b = moderate(features[j], 1e30);
        if (a != b) distance += std::fabs(a - b) / (std::fabs(a) + std::fabs(b));
      }
      if (distance < least) std::tie(found, least) = std::pair(i, distance);
    }
    return found;
  }

  struct Kept {
    Index place = -1;  // If it is not kept.
    bool copy = false;
  };
  // Rewards that differ by no more than `tolerance` count as equal.
  Kept offer(const double* features, const Entry& entry, Stream& stream, double tolerance = 0) {
    offered_ = discount_ * offered_ + 1;
    Index place = size();
    if (size() >= capacity(width_)) {
      place = static_cast<Index>(stream.uniform() * std::max<double>(offered_, size()));
      if (place >= size()) return {};
    }
    row_.resize(width_);
    for (Index j = 0; j < width_; ++j) row_[j] = moderate(features[j], 1e30);
    if (const Index original = original_of(entry, tolerance); original >= 0) {
      entries_[original].weight += entry.weight;
      return {original, true};
    }
    if (place < size()) {
      index(place, -1);
    } else {
      entries_.emplace_back();
      values_.resize(size() * width_);
    }
    entries_[place] = entry;
    std::ranges::copy(row_, values_.begin() + place * width_);
    index(place, 1);
    return {place};
  }

  void archive(Archive& archive, Index width, Index actions) {
    width_ = width;
    archive.number("sample.offered", offered_, 0);
    archive.length("sample.rows", entries_, "sample.reward");
    archive.array("sample.features", values_, size() * width_);
    archive.each("sample.reward", entries_, &Entry::reward);
    archive.each("sample.weight", entries_, &Entry::weight, 0);
    archive.each("sample.action", entries_, &Entry::action, 0, actions - 1);
    if (archive.optional("sample.tag", std::ranges::any_of(entries_, &Entry::tag))) {
      archive.each("sample.tag", entries_, &Entry::tag);
    }
    if (archive.optional("sample.number")) archive.each("sample.number", entries_, &Entry::number);
    archive.each("sample.shaped", entries_, &Entry::shaped);
    for (Entry& entry : entries_)
      archive.values("sample.residuals", entry.residuals.data(), kTrees);
    if (archive.restoring()) index_contexts();
  }

 private:
  // Where contexts are few, repeats are to be expected. So a row may have one copy for this many
  // other rows.
  static constexpr Index kRowsPerCopy = 8;

  // The rows that have one context. If it is only one, the sum of their places is its place.
  struct Holders {
    Index count = 0, places = 0;
  };

  std::uint64_t hash(const float* row) const {
    std::uint64_t total = 0;
    for (Index j = 1; j < width_; ++j) total += mix(j << 32 | same_bits<std::uint32_t>(row[j]));
    return total;
  }

  void index(Index place, int sign) {
    const auto holders = contexts_.try_emplace(hash(row(place))).first;
    holders->second.places += sign * place;
    if ((holders->second.count += sign) == 0) contexts_.erase(holders);
  }

  void index_contexts() {
    contexts_.clear();
    for (Index place = 0; place < size(); ++place) index(place, 1);
  }

  // The place of the row that `row_` and this entry are a copy of, or −1.
  Index original_of(const Entry& entry, double tolerance) const {
    const auto holders = contexts_.find(hash(row_.data()));
    if (holders == contexts_.end() || holders->second.count > 1) return -1;
    const Entry& other = entries_[holders->second.places];
    const bool same =
        other.action == entry.action && std::fabs(other.reward - entry.reward) <= tolerance;
    return same && other.weight * kRowsPerCopy < entry.weight * size() ? holders->second.places
                                                                       : -1;
  }

  Index capacity(Index width) const {
    const double fitting = std::min(kMostRows, kMostBytes / (4 * std::max<Index>(1, width)));
    return std::max(16.0, std::min(fitting, 1 / (1 - discount_)));
  }

  void remove(Index i) {
    const Index last = size() - 1;
    std::copy_n(row(last), i < last ? width_ : 0, values_.data() + i * width_);
    entries_[i] = entries_[last];
    entries_.pop_back();
    values_.resize(last * width_);
  }

  double discount_, offered_ = 0;
  Index width_ = 0;
  std::vector<float> values_;
  std::vector<Entry> entries_;
  std::unordered_map<std::uint64_t, Holders> contexts_;
  std::vector<float> row_;  // Working space.
};

}  // namespace lmcts::online::forest
