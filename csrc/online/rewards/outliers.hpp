// Bounds the harm of a wild reward, by winsorising it before any model sees it.
//
// Let S be the root of the sum of the earlier rewards' squared deviations from their mean. A reward
// is an outlier if it lies further from that mean than
//
//     (8 + 400/k²)·S
//
// where k counts the distinct rewards so far, since a few values say little about the tail. It is
// then learned as if it lay 2·S away. So the cut-off grows as the root of the number of rows, as a
// truncated mean's does. Each outlier widens the limit,
// so that a large reward that recurs is soon learned in full.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "online/archive.hpp"
#include "online/rewards/moments.hpp"

namespace lmcts::online {

class OutlierFilter {
 public:
  bool accepts(double reward) const;
  void add(double reward);

  // Adds a batch, with the same result in any order, and winsorises its outliers in place. Returns
  // their rows, the furthest last. Rows of weight 0 are left out; `weights` may be null.
  std::vector<Index> add_batch(std::span<double> rewards, const double* weights);

  void archive(Archive& archive);

 private:
  Moments rewards_;
  std::uint32_t hashes_ = 0;  // Each reward sets one bit, which counts distinct ones well enough.
  double widening_ = 1;
};

}  // namespace lmcts::online
