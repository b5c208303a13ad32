// Forced exploration. No posterior learns of a tail that it has not seen, so of K actions after t
// rows, each is owed
//
//     (min(14, 0.07·t) + 2√t · t/(t + 750·K²)) / (K − 1)^¾
//
// plays. One that is behind is played outright in a share of the rounds.
//
// The first term is Scores::first_plays, which keeps one or two unlucky rewards from settling an
// action's fate. The second is for Scores::long_tails. A steady action is owed it at once, without
// the easing: a constant reward is what a rare prize looks like until it comes.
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
    const double others = std::sqrt((offered - 1) * std::sqrt(offered - 1));
    const double first = scores.first_plays ? kFirstPlays * std::min(1.0, rows / kFirstRows) : 0;
    const double later = scores.long_tails ? 2 * std::sqrt(rows) : 0;
    owed_ = (first + later * rows / (rows + kEasingRows * offered * offered)) / others;
    owed_if_steady_ = scores.steady ? (first + later) / others : owed_;
    if (owed_ < 1) return;
    chance_ = std::min(kCatchUp * owed_if_steady_ / rows, kMostForced / offered);
    if (scores.bonus)
      highest_bonus_ = *std::max_element(scores.bonus, scores.bonus + scores.size());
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
  static constexpr double kFirstPlays = 14, kFirstRows = 200;
  // The plays owed reach half their long-run number after this many rows times actions².
  static constexpr double kEasingRows = 750;
  // An action that is behind is played this many times as often as it is owed on average. Playing
  // it every time would hand it all the traffic while rewards are late.
  static constexpr double kCatchUp = 3, kMostForced = 0.25;

  // A large negative bonus rules an action out.
  bool behind(Index action) const {
    if (scores_.bonus && highest_bonus_ - scores_.bonus[action] > scores_.reward_deviation)
      return false;
    const double plays = scores_.plays(action);
    return plays < owed_ || (plays < owed_if_steady_ && scores_.steady(action));
  }

  const Scores& scores_;
  double owed_ = 0, owed_if_steady_ = 0, highest_bonus_ = 0;
  double chance_ = 0;  // That of each action that is behind.
};

}  // namespace lmcts::online
