// The rows of the sample that lie nearest to a context, by the sum of their features' distances.
//
// Each feature is rounded to a byte, and eight bytes of four rows lie side by side, so that one
// instruction compares 32 of them. The search reads kMostBytes at most: of a larger sample it holds
// every second row, or every third.
#pragma once

#include <span>

#include "online/algebra/rows.hpp"
#include "online/forest/sample.hpp"

namespace lmcts::online::forest {

class Neighbours {
 public:
  static constexpr Index kNearest = 16;
  static constexpr Index kMostBytes = 1 << 17;

  // Takes the features' present spreads, and codes the sample anew.
  void refresh(const Sample& sample);

  // Codes the sample anew, after its rows have moved.
  void recode(const Sample& sample);
  // Follows a row that was just put in the sample.
  void update(const Sample& sample, Index place);

  // Their places in the sample, nearest first. The row at `left_out` is passed over.
  std::span<const Index> nearest(const float* row, Index left_out);

  void archive(Archive& archive, const Sample& sample);

 private:
  static constexpr Index kRun = 8, kAbreast = 4;

  Index runs() const { return ceil_div(std::ssize(centres_), kRun); }
  void code(const float* row, std::uint8_t* out, Index run_stride) const;

  std::vector<float> centres_, factors_;
  Index spacing_ = 1, count_ = 0;
  std::vector<std::uint8_t> codes_;

  // Working space.
  std::vector<std::uint8_t> query_;
  std::vector<Index> found_;
};

}  // namespace lmcts::online::forest
