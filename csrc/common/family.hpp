// The reward families. A row with linear predictor z and reward r has loss cumulant(z) − r·z, so
// its gradient is mean(z) − r and its curvature is variance(mean(z)).
//
// `mean` and `variance` take a number or a SIMD vector. So do `curvature` and `loss`, which keep
// their precision where the mean is next to a bound. `loss` also sets the residual, mean(z) − r.
#pragma once

#include <limits>
#include <stdexcept>
#include <string>
#include <string_view>

#include "common/lanes.hpp"

namespace lmcts {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Gaussian {
  static constexpr std::string_view kName = "gaussian";
  static constexpr double kLowestReward = -kInfinity, kHighestReward = kInfinity;
  static constexpr double kLowestCurvature = 1, kHighestCurvature = 1;

  LMCTS_INLINE static double cumulant(double z) { return z * z / 2; }
  template <class T>
  LMCTS_INLINE static T mean(T z) {
    return z;
  }
  template <class T>
  LMCTS_INLINE static T variance(T) {
    return T{} + 1;
  }
  template <class T>
  LMCTS_INLINE static T curvature(T z) {
    return variance(z);
  }
  template <class T>
  LMCTS_INLINE static T loss(T z, T reward, T& residual) {
    residual = z - reward;
    return z * (z / 2 - reward);
  }
};

struct Bernoulli {
  static constexpr std::string_view kName = "bernoulli";
  static constexpr double kLowestReward = 0, kHighestReward = 1;
  static constexpr double kLowestCurvature = 0, kHighestCurvature = 0.25;

  LMCTS_INLINE static double cumulant(double z) {
    return (z > 0 ? z : 0) + std::log1p(std::exp(-std::fabs(z)));
  }
  template <class T>
  LMCTS_INLINE static T mean(T z) {
    return 1 / (1 + Lanes<T>::exp(-z));
  }
  template <class T>
  LMCTS_INLINE static T variance(T mean) {
    return mean * (1 - mean);
  }
  template <class T>
  LMCTS_INLINE static T curvature(T z) {
    return variance(mean(z > 0 ? -z : z));
  }
  template <class T>
  LMCTS_INLINE static T loss(T z, T reward, T& residual) {
    // Smaller odds count as zero, as their squares would be subnormal, which is very slow.
    constexpr int kFarthest = sizeof(typename Lanes<T>::Scalar) == 4 ? 40 : 300;
    const T likelier = z > 0 ? T{} + 1 : T{}, sign = 1 - 2 * likelier, log_odds = sign * z;
    const T odds = Lanes<T>::exp(log_odds < -kFarthest ? T{} - 1000 : log_odds);
    const T far_slope = likelier - reward;
    residual = far_slope + sign * (odds / (1 + odds));
    return z * far_slope + log1p_of_fraction(odds);
  }
};

struct Poisson {
  static constexpr std::string_view kName = "poisson";
  static constexpr double kLowestReward = 0, kHighestReward = kInfinity;
  static constexpr double kLowestCurvature = 0, kHighestCurvature = kInfinity;

  LMCTS_INLINE static double cumulant(double z) { return std::exp(z); }
  template <class T>
  LMCTS_INLINE static T mean(T z) {
    return Lanes<T>::exp(z);
  }
  template <class T>
  LMCTS_INLINE static T variance(T mean) {
    return mean;
  }
  template <class T>
  LMCTS_INLINE static T curvature(T z) {
    return mean(z);
  }
  template <class T>
  LMCTS_INLINE static T loss(T z, T reward, T& residual) {
    const T expected = mean(z);
    residual = expected - reward;
    return expected - reward * z;
  }
};

enum class Family { kGaussian, kBernoulli, kPoisson };
inline constexpr Family kFamilies[] = {Family::kGaussian, Family::kBernoulli, Family::kPoisson};

// Calls `visitor` with the family's struct.
template <class Visitor>
constexpr decltype(auto) with_family(Family family, Visitor&& visitor) {
  switch (family) {
    case Family::kBernoulli:
      return visitor(Bernoulli{});
    case Family::kPoisson:
      return visitor(Poisson{});
    default:
      return visitor(Gaussian{});
  }
}

// A family's constants, for code that is not a template.
struct FamilyFacts {
  std::string_view name;
  double lowest_reward, highest_reward, lowest_curvature, highest_curvature;

  bool quadratic() const { return lowest_curvature == highest_curvature; }
  bool bounded_curvature() const { return highest_curvature < kInfinity; }
};

inline FamilyFacts facts(Family family) {
  return with_family(family, []<class F>(F) {
    return FamilyFacts{F::kName, F::kLowestReward, F::kHighestReward, F::kLowestCurvature,
                       F::kHighestCurvature};
  });
}

inline Family family_named(std::string_view name) {
  std::string known;
  for (const Family family : kFamilies) {
    if (facts(family).name == name) return family;
    known += (known.empty() ? "'" : ", '") + std::string(facts(family).name) + "'";
  }
  throw std::invalid_argument("family is '" + std::string(name) + "'; expected one of " + known);
}

}  // namespace lmcts
