// The weighted mean and spread of some rewards.
#pragma once

namespace lmcts::online {

struct Moments {
  double weight = 0, mean = 0, squares = 0;  // The squares are about the mean.

  void add(const Moments& more) {
    if (!(more.weight > 0)) return;
    const double gap = more.mean - mean, share = more.weight / (weight + more.weight);
    squares += more.squares + weight * share * gap * gap;
    mean += share * gap;
    weight += more.weight;
  }

  // One of the rewards, of this weight, turns out to have been `after`.
  void replace(double before, double after, double own_weight) {
    if (!(weight > 0)) return;
    const double change = own_weight * (after - before);
    const double gained = change * (after + before - 2 * mean - change / weight);
    squares = squares + gained > 0 ? squares + gained : 0;
    mean += change / weight;
  }

  void discount(double factor) {
    weight *= factor;
    squares *= factor;
  }
};

}  // namespace lmcts::online
