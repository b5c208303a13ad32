// A column's number, or its vector of numbers, as features.
//
// A missing value is replaced by the column's mean, and once the column has a flag for that, by a
// fixed fill. A new feature is zero in all earlier rows. So the flag marks whichever of presence
// and absence was the rarer, and a column that came after other rows is `shifted`: measured from
// its fill.
#pragma once

#include "online/features/merge.hpp"
#include "online/features/sentinels.hpp"

namespace lmcts::online {

// What is done to numbers. Each includes the one before.
enum class Treatment { kExact, kRounded, kWinsorised };

class Numbers {
 public:
  Numbers() = default;

  // `width` features from `first` on. A vector that is longer is folded into them. `preview` has
  // the column's values in some rows of the batch, end to end.
  Numbers(const double* values, Index length, Index first, Index width, bool shifted,
          Treatment treatment, const std::vector<double>& preview)
      : length_(length), first_(first), shifted_(shifted), treatment_(treatment), parts_(width) {
    for (Index k = 0; width == length && k < width; ++k)
      parts_[k].tails.calibrate(preview, k, width);
    const auto start = [&](Part& part, double value) {
      part.fill = part.mean = treated(part, value, true);
    };
    each_folded(values, start, parts_);
  }

  bool empty() const { return parts_.empty(); }
  Index length() const { return length_; }
  bool has_flag() const { return flag_ != kNoFeature; }

  template <class Visit>
  void each_feature(Visit visit) const {
    for (Index k = 0; k < std::ssize(parts_); ++k) visit(first_ + k);
    if (has_flag()) visit(flag_);
    for (const Sentinels::Known& sentinel : sentinels_.known()) visit(sentinel.feature);
  }

  void add_flag(Index feature, bool marks_presence) {
    flag_ = feature;
    flag_marks_presence_ = marks_presence;
    if (shifted_) return;
    for (Part& part : parts_) part.fill = part.mean;
  }

  // Only single numbers have sentinels.
  bool is_new_sentinel(const double* values) const {
    return values && has_sentinels() && sentinels_.is_new(*values, parts_[0].tails);
  }
  void add_sentinel(double value, Index feature, std::vector<Merge>& merges) {
    sentinels_.add(value, feature, parts_[0].tails);
    restart(merges);
  }

  // `values` is null if they are missing.
  void encode(const double* values, bool learning, double* row) const {
    double* out = row + first_;
    const auto write = [&](const Part& part, double value) {
      *out++ = value - (shifted_ ? part.fill : 0);
    };
    if (const Sentinels::Known* sentinel = sentinel_in(values)) {
      write(parts_[0], sentinel->stand_in);
      row[sentinel->feature] = 1;
    } else if (values) {
      each_folded(
          values,
          [&](const Part& part, double value) { write(part, treated(part, value, learning)); },
          parts_);
    } else {
      for (const Part& part : parts_) write(part, has_flag() ? part.fill : part.mean);
    }
    if (has_flag()) row[flag_] = flag_marks_presence_ == (values != nullptr);
  }

  void tally(const double* values, double weight) {
    if (sentinel_in(values)) return;
    if (has_sentinels()) sentinels_.observe(*values, parts_[0].tails);
    const double share = weight / (weight_ += weight);
    const auto count = [&](Part& part, double value) {
      if (treatment_ != Treatment::kExact) value = part.tails.observe(value);
      if (treatment_ == Treatment::kWinsorised) {
        value = part.tails.winsorised(value);
        needs_restart_ |= part.tails.needs_restart();
      }
      part.mean += share * (value - part.mean);
    };
    each_folded(values, count, parts_);
  }

  // Whether earlier rows hold a value that has since proved to be far off.
  bool needs_restart() const { return needs_restart_; }

  // Takes back the features that hold such values.
  void restart(std::vector<Merge>& merges) {
    for (Index k = 0; k < std::ssize(parts_); ++k) {
      Part& part = parts_[k];
      if (!part.tails.needs_restart()) continue;
      part.fill = part.mean = part.tails.restart();
      merges.push_back({first_ + k, kNoFeature, shifted_ ? 0 : part.fill});
    }
    needs_restart_ = false;
  }

  void archive(Archive& archive, Index dim, Treatment treatment) {
    treatment_ = treatment;
    archive.length("numbers.width", parts_, "numbers.fill");
    if (empty()) return;
    archive.count("numbers.length", length_, kLongestVector, std::ssize(parts_));
    archive.count("numbers.first_feature", first_, dim - std::ssize(parts_));
    archive.count("numbers.flag", flag_, dim - 1, kNoFeature);
    archive.count("numbers.flag_marks_presence", flag_marks_presence_, 1);
    archive.count("numbers.shifted", shifted_, 1);
    archive.number("numbers.weight", weight_, 0);
    archive.each("numbers.fill", parts_, &Part::fill);
    archive.each("numbers.mean", parts_, &Part::mean);
    for (Part& part : parts_) {
      part.tails.archive(archive);
      needs_restart_ |= treatment_ == Treatment::kWinsorised && part.tails.needs_restart();
    }
    sentinels_.archive(archive, dim);
  }

 private:
  struct Part {
    double fill = 0, mean = 0;
    Tails tails;
  };

  double treated(const Part& part, double value, bool learning) const {
    if (treatment_ == Treatment::kExact) return value;
    value = learning ? part.tails.rounded(value) : part.tails.requested(value);
    return treatment_ == Treatment::kWinsorised ? part.tails.winsorised(value) : value;
  }

  bool has_sentinels() const { return length_ == 1 && treatment_ == Treatment::kWinsorised; }
  const Sentinels::Known* sentinel_in(const double* values) const {
    return values ? sentinels_.find(*values, parts_[0].tails) : nullptr;
  }

  template <class Visit, class Parts>
  void each_folded(const double* values, Visit visit, Parts& parts) const {
    const Index width = std::ssize(parts);
    for (Index k = 0; k < width; ++k) visit(parts[k], folded(values, length_, width, k));
  }

  Index length_ = 0, first_ = 0, flag_ = kNoFeature;
  bool shifted_ = false, flag_marks_presence_ = false, needs_restart_ = false;
  Treatment treatment_ = Treatment::kExact;
  double weight_ = 0;  // Of the rows that had a value.
  std::vector<Part> parts_;
  Sentinels sentinels_;
};

}  // namespace lmcts::online
