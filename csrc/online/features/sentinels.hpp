// Values such as −999, which come again and again far outside a column's usual range.
//
// Winsorising one is not enough: at 5% of the rows it would still take two thirds off the slope. So
// it gets a feature of its own, and the column's number takes a typical value in its place.
#pragma once

#include "online/features/tails.hpp"

namespace lmcts::online {

class Sentinels {
 public:
  struct Known {
    double value = 0, stand_in = 0;
    Index feature = 0;
  };

  const std::vector<Known>& known() const { return known_; }

  // A value is an ordinary number again once the usual range has grown to hold it.
  const Known* find(double value, const Tails& tails) const {
    if (known_.empty() || tails.reaches_out(value) == 0) return nullptr;
    // A model of format 2 knows its sentinels exactly.
    const auto found = std::ranges::find_if(known_, [value, blurred = blur(value)](Known each) {
      return each.value == blurred || each.value == value;
    });
    return found == known_.end() ? nullptr : &*found;
  }

  // The further out a value is, the fewer repeats show that it is no measurement. Among a column's
  // first rows even one would weigh much, so there the first sentinel may need no repeat.
  bool is_new(double value, const Tails& tails) const {
    const double reaches = std::fabs(tails.reaches_out(value));
    if (!(reaches > 1) || std::ssize(known_) >= kMost || find(value, tails)) return false;
    return (lead(value) + (known_.empty() && tails.rows() <= kYoungRows)) * reaches >= kProof;
  }

  void add(double value, Index feature, Tails& tails) {
    tails.exclude(value, lead(value) > 0 && tails.rows() <= kYoungRows);
    const auto [low, high] = tails.core();
    known_.push_back({blur(value), low / 2 + high / 2, feature});
    for (Suspect& suspect : suspects_) {
      if (suspect.value == blur(value)) suspect = {};
    }
  }

  // Boyer and Moore's majority vote, on each side. In a true long tail no value gains a lead.
  void observe(double value, const Tails& tails) {
    const double reaches = tails.reaches_out(value);
    if (!(std::fabs(reaches) > 1)) return;
    Suspect& suspect = suspects_[reaches > 0];
    suspect.lead += blur(value) == suspect.value ? 1 : -1;
    if (suspect.lead <= 0) suspect = {blur(value), suspect.lead < 0};
  }

  void archive(Archive& archive, Index dim) {
    archive.length("sentinels.count", known_, "sentinels.value");
    archive.each("sentinels.value", known_, &Known::value);
    archive.each("sentinels.stand_in", known_, &Known::stand_in);
    archive.each("sentinels.feature", known_, &Known::feature, 0, dim - 1);
    for (Suspect& suspect : suspects_) {
      archive.number("sentinels.suspect", suspect.value);
      archive.count("sentinels.lead", suspect.lead);
    }
  }

 private:
  static constexpr Index kMost = 4, kYoungRows = 256;
  static constexpr double kProof = 8;

  struct Suspect {
    double value = 0;
    Index lead = 0;
  };

  // An outlier may be one person's, so it is known by its leading bits and its fingerprint.
  static double blur(double value) {
    const double leading = round_to(value, power_of_two_in(value) / 128);
    return same_bits<double>(same_bits<std::uint64_t>(leading) + 1 + fingerprint(value));
  }

  Index lead(double value) const {
    const auto of = [=](Suspect each) { return each.value == blur(value) ? each.lead : 0; };
    return std::max(of(suspects_[0]), of(suspects_[1]));
  }

  std::vector<Known> known_;
  std::array<Suspect, 2> suspects_;  // Below the range, and above it.
};

}  // namespace lmcts::online
