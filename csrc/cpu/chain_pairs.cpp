// A 512-bit vector holds eight rows for each of two chains, so that each chain does the arithmetic
// of the AVX2 code, in its order. Three pairs keep a tile's residuals in 24 registers, and the
// vector units bound the speed.
//
// Only this file is compiled for AVX-512. It must call no inline function that is not always
// inlined, since the linker could keep this file's copy for all callers.
#include "cpu/chain_pairs.hpp"

namespace lmcts {
namespace {

using Pair = float __attribute__((vector_size(64)));
constexpr Index kHalf = kLanes<float>, kVectors = TileRange::kVectors, kRows = kVectors * kHalf;

LMCTS_INLINE Pair for_both(const float* rows) {
  return _mm512_maskz_broadcast_f32x8(0xFFFF, load(rows));
}

}  // namespace

// The steps of `exp_lanes`.
template <>
struct Lanes<Pair> {
  LMCTS_INLINE static Pair exp(Pair x) {
    using Bits = std::uint32_t __attribute__((vector_size(64)));
    constexpr double ln2 = 0.693147180559945309;
    constexpr float rounder = float(3 << 22) + 127;
    x = _mm512_maskz_max_ps(0xFFFF, float(-127 * ln2) - Pair{}, x);
    x = _mm512_maskz_min_ps(0xFFFF, float(128 * ln2) - Pair{}, x);
    const Pair shifted = x * float(1 / ln2) + rounder, n = shifted - rounder;
    const Pair r = x - n * 0.693145751953125f - n * 1.42860682030941723e-6f;
    constexpr float kSeries[] = {1.0 / 120, 1.0 / 24, 1.0 / 6, 1.0 / 2, 1, 1};
    Pair series = float(1.0 / 720) - Pair{};
    LMCTS_UNROLL(k, 6) series = series * r + kSeries[k];
    return series * same_bits<Pair>(same_bits<Bits>(shifted) << 23);
  }
};

namespace {

// Up to 2·Pairs chains. If they are odd in number, the last is its own partner.
template <class F, int Pairs>
[[gnu::noinline]] void add_set(const TileRange range, const float* thetas, Index chains,
                               const RowTerms<float>& terms, float* gradients) {
  const Index dim = range.dim;
  Pair factors[TileRange::kMostDim][Pairs], totals[TileRange::kMostDim][Pairs];
  for (Index j = 0; j < dim; ++j) {
    LMCTS_UNROLL(p, Pairs) {
      const float* const own = thetas + 2 * p * range.width + j;
      const float partner = own[2 * p + 1 < chains ? range.width : 0];
      factors[j][p] = _mm512_mask_blend_ps(0xFF00, *own - Pair{}, partner - Pair{});
      totals[j][p] = Pair{};
    }
  }
  for (Index row = range.first; row < range.end; row += kRows) {
    const float* const tile = range.tiles + row * dim;
    const float* const ahead = row + kRows < range.end ? tile + kRows * dim : tile;
    Pair values[kVectors][Pairs] = {};
    for (Index j = 0; j < dim; ++j) {
      LMCTS_UNROLL(v, kVectors) {
        const Pair x = for_both(tile + j * kRows + v * kHalf);
        LMCTS_UNROLL(p, Pairs) values[v][p] = _mm512_fmadd_ps(x, factors[j][p], values[v][p]);
        if (v % 2 == 0) __builtin_prefetch(ahead + j * kRows + v * kHalf);
      }
    }
    LMCTS_UNROLL(v, kVectors) {
      const Pair reward = for_both(terms.rewards + row + v * kHalf);
      const Pair weight = for_both(terms.weights + row + v * kHalf);
      LMCTS_UNROLL(p, Pairs) values[v][p] = weighted<F>(weight, F::mean(values[v][p]) - reward);
    }
    for (Index j = 0; j < dim; ++j) {
      LMCTS_UNROLL(v, kVectors) {
        const Pair x = for_both(tile + j * kRows + v * kHalf);
        LMCTS_UNROLL(p, Pairs) totals[j][p] = _mm512_fmadd_ps(x, values[v][p], totals[j][p]);
      }
    }
  }
  for (Index j = 0; j < dim; ++j) {
    for (Index c = 0; c < chains; ++c) {
      // In the order of `sum`.
      const auto two = [&](int lane) {
        return totals[j][c / 2][c % 2 * kHalf + lane] + totals[j][c / 2][c % 2 * kHalf + lane + 4];
      };
      gradients[c * range.width + j] += (two(0) + two(2)) + (two(1) + two(3));
    }
  }
}

}  // namespace

void add_in_pairs(const TileRange& range, const float* thetas, Index chains,
                  const RowTerms<float>& terms, float* gradients) {
  with_family(terms.family, [&]<class F>(F) {
    for (Index chain = 0; chain < chains; chain += 6) {
      const Index count = chains - chain < 6 ? chains - chain : 6;
      const auto add = count > 4 ? add_set<F, 3> : count > 2 ? add_set<F, 2> : add_set<F, 1>;
      add(range, thetas + chain * range.width, count, terms, gradients + chain * range.width);
    }
  });
}

}  // namespace lmcts
