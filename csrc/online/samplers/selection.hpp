// From scores to a choice, a ranking or probabilities, with ties broken at random.
#pragma once

#include <numeric>
#include <span>

#include "common/family.hpp"
#include "online/algebra/rows.hpp"
#include "online/samplers/stream.hpp"

namespace lmcts::online {

// So many votes pay for one draw of a chain, which refines the mean that they are cast about.
inline constexpr Index kVotesPerDraw = 100;

inline void require_finite(bool finite) {
  if (!finite) throw Divergence("the model's scores are not finite; scale the features down");
}

inline Index best(std::span<const double> scores, Stream& stream) {
  double highest = -kInfinity;
  bool finite = true;
  for (const double score : scores) {
    highest = std::max(highest, score);
    finite &= std::fabs(score) < kInfinity;
  }
  require_finite(finite);
  const Index ties = std::ranges::count(scores, highest);
  Index passed = ties > 1 ? stream.below(ties) : 0;
  return std::ranges::find_if(scores, [&](double s) { return s == highest && passed-- == 0; }) -
         scores.begin();
}

// Puts an arm at the top of the scores.
inline void put_first(std::span<double> scores, Index arm) {
  const double highest = std::ranges::max(scores);
  scores[arm] = highest + 1 + std::fabs(highest);
}

// Writes the places of the k highest scores, best first.
inline void top(std::span<const double> scores, Index k, Stream& stream, Index* out) {
  if (k == 1) return void(*out = best(scores, stream));
  const Words random = stream.words();
  const auto better = [&](Index a, Index b) {
    if (scores[a] != scores[b]) return scores[a] > scores[b];
    const auto lot = [&](Index place) { return philox(random.word[0], place, 0, 0).word[0]; };
    return lot(a) > lot(b);
  };
  require_finite(std::ranges::all_of(scores, [](double s) { return std::fabs(s) < kInfinity; }));
  std::iota(out, out + k, 0);
  std::make_heap(out, out + k, better);
  for (Index place = k; place < std::ssize(scores); ++place) {
    if (!better(place, out[0])) continue;
    std::pop_heap(out, out + k, better);
    out[k - 1] = place;
    std::push_heap(out, out + k, better);
  }
  std::sort_heap(out, out + k, better);
}

// Row i of `scores` holds arm i's score in each of `draws` draws. Adds each arm's wins to `wins`;
// arms that tie share one.
inline void add_wins(const Rows& scores, Index draws, double* wins) {
  const Index stride = scores.stride();
  Vector highest(scores[0], scores[0] + stride), share(stride);
  Vec<double> zero_if_finite{};
  for (Index arm = 0; arm < scores.size(); ++arm) {
    for (Index j = 0; j < stride; j += kWidth) {
      const Vec<double> score = load(scores[arm] + j), so_far = load(&highest[j]);
      const Vec<double> tied = load(&share[j]) + (score == so_far ? splat(1.0) : Vec<double>{});
      store(&share[j], score > so_far ? splat(1.0) : tied);
      store(&highest[j], score > so_far ? score : so_far);
      zero_if_finite = same_bits<Vec<double>>(same_bits<Vec<std::uint64_t>>(zero_if_finite) |
                                              same_bits<Vec<std::uint64_t>>(score - score));
    }
  }
  require_finite(sum(zero_if_finite) == 0);
  for (Index j = 0; j < stride; ++j) share[j] = (j < draws) / share[j];
  for (Index arm = 0; arm < scores.size(); ++arm) {
    Vec<double> won{};
    for (Index j = 0; j < stride; j += kWidth) {
      won += load(scores[arm] + j) == load(&highest[j]) ? load(&share[j]) : Vec<double>{};
    }
    wins[arm] += sum(won);
  }
}

// Mixes each arm's chance with a uniform floor, in place, and draws an arm from the result.
inline Index draw_with_floor(std::span<double> chances, double floor, Stream& stream) {
  const Words random = stream.words();
  double left = (random.word[2] + random.word[3] * 0x1p-32) * 0x1p-32;
  Index drawn = 0;
  for (Index arm = 0; arm < std::ssize(chances); ++arm) {
    chances[arm] = std::min(1.0, (1 - floor) * chances[arm] + floor / std::ssize(chances));
    if (left >= 0 && chances[arm] > 0) drawn = arm;
    left -= chances[arm];
  }
  return drawn;
}

}  // namespace lmcts::online
