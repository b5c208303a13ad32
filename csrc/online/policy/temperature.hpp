// The temperature that follows how much the traffic explores by itself.
//
// Let ρ be the mean leverage of the actions on offer, over that of the rows played. Near 1, the
// actions that lose are as well known as those that win, so greedy play learns all that is needed
// (Bastani, Bayati and Khosravi 2021). The temperature is
//
//     T = kHighestTemperature·(ρ − 1)/(ρ + 1)
#pragma once

#include <algorithm>

namespace lmcts::online {

// From the tuning families of bench/suite. The lowest keeps near-ties from being settled for good.
inline constexpr double kLowestTemperature = 0.03, kHighestTemperature = 0.55;

// The played rows' mean leverage is the posterior's degrees of freedom over their number.
inline double automatic_temperature(double offered_leverage, double played_leverage) {
  const double ratio = offered_leverage / played_leverage;
  if (!(ratio < 1e300)) return kHighestTemperature;
  return std::max(kLowestTemperature, kHighestTemperature * (ratio - 1) / (ratio + 1));
}

}  // namespace lmcts::online
