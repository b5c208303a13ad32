// Rounds a column's numbers before anything learns or stores them, so that no model holds one
// person's exact value.
//
// With c the centre of the column and w the width of its usual range, the step for a value x is the
// largest power of two in
//
//     min(|x|, max(2w, 2|x − c|)) / 128.
//
// So a number keeps 8 significant bits, or more if the column lies far from zero. The error is then
// under 2% of a normal column's standard deviation, and small whole numbers stay as they are.
//
// A range that is narrower than one step cannot be seen in rounded values. As in Jayant's adaptive
// quantiser, the step therefore shrinks when two different values in a row round alike.
#pragma once

#include "online/archive.hpp"
#include "online/features/cells.hpp"

namespace lmcts::online {

// The largest power of two up to the value's size, or 0.
inline double power_of_two_in(double value) {
  return same_bits<double>(same_bits<std::uint64_t>(value) & 0x7FF0'0000'0000'0000u);
}

// `step` is a power of two, or 0.
inline double round_to(double value, double step) {
  return step > 0 ? step * std::rint(value / step) : value;
}

// Four bits that mostly differ for different values, and tell next to nothing about either.
inline int fingerprint(double value, std::uint64_t salt = 0) {
  return mix(same_bits<std::uint64_t>(value + 0.0) + salt) >> 60;
}

class Quantiser {
 public:
  struct Rounded {
    double value = 0, step = 0;
  };

  Rounded round(double exact) const {
    const double scale = std::max(scale_, 2 * std::fabs(exact - centre_));
    const double step = power_of_two_in(std::min(std::fabs(exact), scale) / 128);
    return {round_to(exact, step), step};
  }

  Index rows() const { return rows_; }
  const Rounded& last() const { return last_; }

  // Whether a value is not the last one observed, and yet rounds as that did.
  bool collides(double exact) const {
    return is_new(exact) && round_to(exact, last_.step) == last_.value && last_.step > 0;
  }

  // Four more bits for values near the last.
  void refine() {
    centre_ = last_.value;
    scale_ = 8 * last_.step;
  }

  // The step shrinks at once, and at most doubles with each new value.
  void follow(double exact, double low, double high) {
    if (!is_new(exact) || !(low < high)) return;
    centre_ = low / 2 + high / 2;
    scale_ = 2 * std::min(high - low, scale_);
  }

  double observe(double exact) {
    last_ = round(exact);
    last_fingerprint_ = fingerprint(exact, ++rows_);
    return last_.value;
  }

  void archive(Archive& archive) {
    archive.count("quantiser.rows", rows_);
    if (rows_ == 0) return;
    archive.number("quantiser.centre", centre_);
    archive.number("quantiser.scale", scale_, 0);
    archive.number("quantiser.last", last_.value);
    archive.number("quantiser.last_step", last_.step, 0);
    archive.count("quantiser.fingerprint", last_fingerprint_, 15);
  }

 private:
  bool is_new(double exact) const {
    return rows_ == 0 || fingerprint(exact, rows_) != last_fingerprint_;
  }

  double centre_ = 0, scale_ = 1e100;
  Index rows_ = 0;
  Rounded last_;
  int last_fingerprint_ = 0;
};

}  // namespace lmcts::online
