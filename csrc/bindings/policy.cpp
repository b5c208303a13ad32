// The policy, for the agents that draw their scores in Python.
#include "online/policy/policy.hpp"

#include "bindings/decision.hpp"
#include "bindings/online.hpp"
#include "online/policy/forced_plays.hpp"

namespace lmcts::online {
namespace {

// Each row of `drawn` is one draw of the scores.
Array<Index> rank_drawn(const Array<double>& drawn, Index k, std::uint64_t seed) {
  Array<Index> order({Index{drawn.shape(0)}, k});
  Policy policy;
  Stream stream(seed);
  Scores scores;
  for (Index i = 0; i < drawn.shape(0); ++i) {
    scores.mean.assign(drawn.data(i, 0), drawn.data(i, 0) + drawn.shape(1));
    policy.rank(scores, k, stream, order.mutable_data(i, 0));
  }
  return order;
}

// `draw(n)` gives (n, actions) scores.
py::tuple decide_drawn(const py::function& draw, Index actions, Index draws, double floor,
                       std::uint64_t seed) {
  Scores scores;
  scores.mean.resize(actions);
  scores.draw_shared = [&](Index count, Rows& out) {
    const Array<double> drawn(draw(count));
    for (Index a = 0; a < actions; ++a) {
      for (Index j = 0; j < out.stride(); ++j) out[a][j] = j < count ? drawn.at(j, a) : 0;
    }
  };
  Array<double> chances(actions);
  Index chosen = 0;
  Stream stream(seed);
  Policy().decide(scores, 1, draws, floor, stream, kNoPoll, &chosen, chances.mutable_data());
  return py::make_tuple(chosen, chances);
}

// For each row of `bonus`, the action that must be played, or −1. All actions count as steady.
Array<Index> forced_actions(const Array<double>& bonus, const Array<double>& plays, double rows,
                            double reward_deviation, std::uint64_t seed) {
  Scores scores;
  scores.mean.resize(plays.size());
  scores.rows = rows;
  scores.plays = [&](Index action) { return plays.at(action); };
  scores.steady = [](Index) { return true; };
  scores.first_plays = true;
  scores.reward_deviation = reward_deviation;
  Array<Index> forced(bonus.shape(0));
  Stream stream(seed);
  for (Index i = 0; i < forced.size(); ++i) {
    scores.bonus = bonus.data(i, 0);
    forced.mutable_at(i) = ForcedPlays(scores).draw(stream).value_or(-1);
  }
  return forced;
}

}  // namespace

void bind_policy(py::module_& module) {
  module.def("make_decisions_of", [](py::type made) { decision_class = made.release(); });
  module.attr("MOST_DRAWS") = Ballot::kMostDraws;
  module.def("rank_drawn", &rank_drawn);
  module.def("decide_drawn", &decide_drawn);
  module.def("forced_actions", &forced_actions);
}

}  // namespace lmcts::online
