// The sparse posterior's bookkeeping, which is where the sanitizers have something to find. Its
// statistics are tested from Python.
#include "online/sparse/arm_model.hpp"

#include <array>
#include <random>

#include "damage.hpp"

namespace {

using namespace lmcts;
using namespace lmcts::online::sparse;
using namespace lmcts::test;

constexpr Index kDim = 3000;

Matrix rows_of(const std::vector<Index>& offsets, const std::vector<Index>& indices,
               const std::vector<double>& values) {
  return Matrix("rows", kDim, std::span(offsets), std::span(indices), std::span(values));
}

// Rows that are often empty, equal or long, with common and rare features and some far from zero.
Matrix random_rows(std::mt19937& random, int count) {
  std::vector<Index> offsets = {0}, indices;
  std::vector<double> values;
  for (int row = 0; row < count; ++row) {
    for (int left = random() % 20 == 0 ? 300 : random() % 4; left > 0; --left) {
      indices.push_back(random() % (random() % 2 ? 4 : kDim));
      values.push_back(indices.back() % 7 == 3 ? 1000 + random() % 3 : 1);
    }
    offsets.push_back(indices.size());
  }
  return rows_of(offsets, indices, values);
}

Index play(ArmModel& posterior, std::mt19937& random) {
  const Matrix arms = random_rows(random, 4);
  posterior.offer(arms);
  const Index arm = posterior.choose();
  const double rewards[] = {0, 1, 0.5, 0}, weights[] = {1, 3, 0.1, 0};
  posterior.learn(arms, arm, arm + 1, rewards, weights);
  return arm;
}

Settings settings_for(Family family, std::uint32_t max_rows) {
  return {family, 0.5, std::nullopt, std::nullopt, max_rows % 2 == 1, max_rows};
}

void rows_are_sorted_summed_and_rid_of_zeros() {
  const Matrix rows = rows_of({1, 7, 7}, {0, 9, 2, 9, 5, 4, 5}, {8, 1, 3, 0.5, 2, 0, -2});
  check(rows.size() == 2 && rows[0].size() == 2 && rows[1].empty(), "two entries are left");
  check(rows[0][0].index == 2 && rows[0][0].value == 3, "the lower index comes first");
  check(rows[0][1].index == 9 && rows[0][1].value == 1.5, "repeats add up");
  check_throws<std::invalid_argument>([] { rows_of({0, 1}, {kDim}, {1}); }, "an index too large");
  check_throws<std::invalid_argument>([] { rows_of({0, 2}, {0}, {1}); }, "offsets past the end");
  check_throws<std::invalid_argument>([] { rows_of({0, 2}, {0, 0}, {1e30, 1e30}); }, "a large sum");
}

// Steps reach a row through its features' columns, so this holds only if the columns are right.
void stored_deviations_follow_the_chain(online::Record state) {
  auto& doubles = state.doubles;
  std::map<double, double> of_weight;
  for (std::size_t k = 0; k < doubles["chain.weight"].size(); ++k) {
    of_weight[doubles["chain.weight"][k]] = state.floats["chain.deviation"][k];
  }
  std::size_t entry = 0;
  for (std::size_t row = 0; row < doubles["rows.entries"].size(); ++row) {
    double deviation = 0;
    for (int left = static_cast<int>(doubles["rows.entries"][row]); left > 0; --left, ++entry) {
      deviation += of_weight.at(doubles["entries.index"][entry]) * state.floats["entries.x"][entry];
    }
    check_near(doubles["rows.deviation"][row], deviation, 1e-8, "a row's deviation");
  }
}

using online::Archive;

ArmModel from_record(const Settings& settings, online::Record record) {
  ArmModel posterior(settings, 0);
  Archive::restore(posterior, std::move(record));
  return posterior;
}

void a_posterior_restored_every_so_often_plays_as_an_unbroken_one(const Settings& settings) {
  std::mt19937 random(1), same(1);
  ArmModel unbroken(settings, 7), restored(settings, 7);
  for (int round = 0; round < 600; ++round) {
    if (round % 37 == 0) restored = from_record(settings, Archive::save(restored));
    check(play(unbroken, random) == play(restored, same), "the same arm");
    check(unbroken.stored_rows() <= settings.max_rows, "the buffer keeps its cap");
  }
  check(Archive::save(unbroken).doubles["weights.theta"] ==
            Archive::save(restored).doubles["weights.theta"],
        "the same weights");
  stored_deviations_follow_the_chain(Archive::save(unbroken));
}

void a_damaged_record_is_refused_or_safe_to_play(const Settings& settings) {
  std::mt19937 random(2);
  ArmModel posterior(settings, 0);
  for (int round = 0; round < 40; ++round) play(posterior, random);
  test::damaged_records_are_refused_or_safe(
      Archive::save(posterior), 1500, [&](online::Record record) {
        ArmModel damaged = from_record(settings, std::move(record));
        for (int round = 0; round < 8; ++round) play(damaged, random);
      });
}

}  // namespace

int main() {
  rows_are_sorted_summed_and_rid_of_zeros();
  for (const Family family : {Family::kBernoulli, Family::kGaussian}) {
    for (const std::uint32_t max_rows : {1, 2, 25, 1000}) {
      a_posterior_restored_every_so_often_plays_as_an_unbroken_one(settings_for(family, max_rows));
    }
    a_damaged_record_is_refused_or_safe_to_play(settings_for(family, 7));
  }
}
