#include "online/sparse/solver.hpp"

#include "online/rewards/expansion.hpp"

namespace lmcts::online::sparse {
namespace {

// A visit's rate is up to this many times a weight's variance. Its noise is small all the same,
// since it takes back what the row's last visit did.
constexpr double kStride = 4;

// At the z for which z = start + reach·(reward − mean(z)).
Expansion implicit_step(Family family, double start, double reach, double reward) {
  if (family == Family::kGaussian) {
    const double z = reward - (reward - start) / (1 + reach);
    return {z, z, 1};
  }
  const auto [z, mean, curvature] = Expansion::at_mode(family, reward, start, reach);
  const double rest = (start + reach * (reward - mean) - z) / (1 + reach * curvature);
  return {z + rest, mean + curvature * rest, curvature};
}

}  // namespace

Forecast Solver::add(Store& store, Row& row) {
  row.mean = row.reward;
  store.attach(row);
  return step(store, row, true);
}

Forecast Solver::step(Store& store, Row& row, bool is_new) {
  const Index count = std::ssize(row.entries);
  if (std::ssize(coordinates_) < count) coordinates_.resize(count);
  const double one_row = std::min(1.0, row.weight);

  double predictor = 0, reach = 0, variance = 0;
  for (Index k = 0; k < count; ++k) {
    const Entry& entry = row.entries[k];
    const Weight& weight = store.weights[entry.index];
    const double x = entry.x, per_row = entry.site * (x * x);
    const double diagonal = weight.ridge + weight.folded;
    const double other_rows =
        std::max(0.0, weight.precision - weight.folded - row.weight * per_row);
    auto& [theta, rate, v] = coordinates_[k];
    v = 1 / (diagonal + other_rows + (row.weight - one_row) * per_row);
    theta = weight.theta;
    rate = v;
    if (!is_new) {
      const double rows = weight.rows,
                   rate_per_row = 1 / ((diagonal + other_rows / kStride) * rows);
      theta -= rate_per_row * (diagonal * theta - weight.linear);
      rate = rate_per_row * rows;
    }
    predictor += x * theta;
    reach += x * x * rate;
    variance += x * x * v;
  }

  reach *= row.weight;
  const Expansion at =
      implicit_step(family_, predictor - reach * row.residual(), reach, row.reward);
  const double change = row.weight * (row.mean - at.mean), h = at.curvature;
  for (Index k = 0; k < count; ++k) {
    Entry& entry = row.entries[k];
    Weight& weight = store.weights[entry.index];
    const auto& [theta, rate, v] = coordinates_[k];
    const double x = entry.x, of_others = std::max(0.0, variance - x * x * v);
    const float site = saturated(h / (1 + one_row * h * of_others));
    const double gained = row.weight * (double{site} - entry.site) * (x * x);
    entry.site = site;
    weight.precision = std::max(weight.folded, weight.precision + gained);
    weight.linear += change * x;
    weight.theta = theta + rate * change * x;
  }
  row.predictor = at.point;
  row.mean = at.mean;
  row.freedom = 1 / (1 + one_row * h * variance);
  return {predictor, variance};
}

void Solver::insert(Store& store, const Row& row) {
  store.attach(row);
  for (const Entry& entry : row.entries) {
    Weight& weight = store.weights[entry.index];
    weight.linear += row.weight * row.residual() * entry.x;
    weight.precision += row.precision_of(entry);
  }
}

// A weight that has no stored row left is set exactly, which clears its rounding errors.
void Solver::remove(Store& store, const Row& row) {
  store.detach(row);
  for (const Entry& entry : row.entries) {
    Weight& weight = store.weights[entry.index];
    weight.linear -= row.weight * row.residual() * entry.x;
    weight.precision = std::max(weight.folded, weight.precision - row.precision_of(entry));
    if (weight.rows > 0) continue;
    weight.precision = weight.folded;
    if (weight.folded == 0) weight.linear = 0;
    weight.theta = weight.linear * weight.variance();
  }
}

void Solver::fold(Store& store, Row& row) {
  visit(store, row);
  store.detach(row);
  for (const Entry& entry : row.entries) {
    Weight& weight = store.weights[entry.index];
    const double precision = row.precision_of(entry);
    weight.folded += precision;
    weight.linear += precision * weight.theta;
    if (weight.rows > 0) continue;
    weight.folded = weight.precision;
    weight.linear = weight.theta / weight.variance();
  }
}

void Solver::reweigh(Store& store, Row& row, double weight, double reward) {
  const double change = weight * (reward - row.mean) - row.weight * row.residual();
  for (Entry& entry : row.entries) {
    store.weights[entry.index].linear += change * entry.x;
    store.weights[entry.index].precision += (weight - row.weight) * entry.site * entry.x * entry.x;
  }
  row.weight = weight;
  row.reward = reward;
  visit(store, row);
}

}  // namespace lmcts::online::sparse
