// Arithmetic that reads the same on one number and on a SIMD vector of them, so that the noise and
// the reward families are written once for the CPU and the GPU.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#ifdef __CUDACC__
#define LMCTS_INLINE __host__ __device__ __forceinline__
#define LMCTS_SHARED __host__ __device__ inline
#else
#define LMCTS_INLINE [[gnu::always_inline]] inline
#define LMCTS_SHARED inline
#endif

namespace lmcts {

using Index = std::int64_t;

LMCTS_INLINE constexpr Index ceil_div(Index count, Index unit) { return (count + unit - 1) / unit; }
LMCTS_INLINE constexpr Index round_up(Index count, Index unit) {
  return ceil_div(count, unit) * unit;
}

template <class To, class From>
LMCTS_INLINE To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// What operators cannot express. cpu/simd.hpp specialises this for vectors.
template <class T>
struct Lanes {
  using Scalar = T;
  using Signed = std::int32_t;
  LMCTS_INLINE static T from_signed(Signed value) { return static_cast<T>(value); }
  LMCTS_INLINE static T sqrt(T value) { return std::sqrt(value); }
  LMCTS_INLINE static T exp(T value) { return std::exp(value); }
};

// ln(1 + x) for x from 0 to 1, to rounding: the series of 2·atanh(s), where s = x/(2 + x) ≤ ⅓.
template <class T>
LMCTS_INLINE T log1p_of_fraction(T x) {
  using Scalar = typename Lanes<T>::Scalar;
  constexpr int kTerms = sizeof(Scalar) == 4 ? 6 : 16;
  const T s = x / (2 + x), square = s * s;
  T series = T{} + Scalar(2) / (2 * kTerms - 1);
  for (int k = kTerms - 2; k >= 0; --k) series = series * square + Scalar(2) / (2 * k + 1);
  return s * series;
}

}  // namespace lmcts
