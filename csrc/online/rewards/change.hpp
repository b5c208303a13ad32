// Notices that the rewards have changed: for a while they have been above or below their forecasts,
// by more than chance allows.
#pragma once

#include <array>

#include "online/archive.hpp"

namespace lmcts::online {

class ChangeDetector {
 public:
  // Takes a reward's error, the variance that was forecast for it, and the error that is put down
  // to the model's own bias. Returns how many rows ago the change began, roughly, or 0 for none.
  double observe(double error, double variance, double tolerance, bool only_falls = false) {
    double memory = kShortestMemory, found = 0;
    for (Window& window : windows_) {
      const double kept = 1 - 1 / memory;
      window.errors = kept * window.errors + error;
      window.squares = kept * kept * window.squares + error * error;
      window.variance = kept * kept * window.variance + variance;
      window.tolerance = kept * window.tolerance + tolerance;
      // Measured against its own square, no single wild reward can raise the alarm.
      const double chance = std::max(window.squares, window.variance);
      const double excess =
          (only_falls ? -window.errors : std::fabs(window.errors)) - window.tolerance;
      if (found == 0 && excess > 0 && excess * excess > kAlarm * kAlarm * chance) found = memory;
      memory *= kLengthening;
    }
    return found;
  }

  void archive(Archive& archive) {
    archive.each("change.errors", windows_, &Window::errors);
    archive.each("change.squares", windows_, &Window::squares, 0);
    archive.each("change.variance", windows_, &Window::variance, 0);
    archive.each("change.tolerance", windows_, &Window::tolerance, 0);
  }

 private:
  static constexpr double kShortestMemory = 32, kLengthening = 4;
  static constexpr double kAlarm = 5;  // In standard deviations.

  // Sums that fade exponentially.
  struct Window {
    double errors = 0, squares = 0, variance = 0, tolerance = 0;
  };

  std::array<Window, 8> windows_;
};

}  // namespace lmcts::online
