// Forced exploration. No posterior learns of a tail that it has not seen, so of K actions after t
// rows, each is owed
//
//     2√t · t/(t + 750·K²) / (K − 1)^¾
//
// plays. One that is behind is played outright in a share of the rounds.
#pragma once

#include <optional>

#include "online/policy/scores.hpp"
#include "online/stream.hpp"

namespace lmcts::online {

class ForcedPlays {
 public:
  explicit ForcedPlays(const Scores& scores) : scores_(scores) {
    const double rows = scores.rows, offered = scores.size();
    if (!scores.plays || scores.temperature == 0 || offered < 2 || rows < 1) return;
    const double eased_in = rows / (rows + kEasingRows * offered * offered);
    const double others = std::sqrt(offered - 1);
    owed_ = 2 * std::sqrt(rows) * eased_in / (others * std::sqrt(others));
    if (owed_ >= 1) chance_ = std::min(kCatchUp * owed_ / rows, kMostForced / offered);
  }

  // The action that this round must play, if any.
  std::optional<Index> draw(Stream& stream) const {
    if (chance_ == 0) return {};
    const double action = stream.uniform() / chance_;
    if (action < scores_.size() && behind(static_cast<Index>(action))) return action;
    return {};
  }

  // Turns the actions' shares of the votes into their chances under `draw` and a vote.
  void mix_into(double* shares) const {
    if (chance_ == 0) return;
    std::vector<Index> forced;
    for (Index a = 0; a < scores_.size(); ++a) {
      if (behind(a)) forced.push_back(a);
    }
    for (Index a = 0; a < scores_.size(); ++a) shares[a] *= 1 - chance_ * std::ssize(forced);
    for (const Index a : forced) shares[a] += chance_;
  }

 private:
  // The plays owed reach half their long-run number after this many rows times actions².
  static constexpr double kEasingRows = 750;
  // An action that is behind is played this many times as often as it is owed on average. Playing
  // it every time would hand it all the traffic while rewards are late.
  static constexpr double kCatchUp = 2, kMostForced = 0.25;

  bool behind(Index action) const { return scores_.plays(action) < owed_; }

  const Scores& scores_;
  double owed_ = 0, chance_ = 0;  // The chance is that of each action that is behind.
};

}  // namespace lmcts::online
