// Saved records with one number changed, which must be refused or safe to use.
#pragma once

#include <random>

#include "check.hpp"
#include "online/archive.hpp"

namespace lmcts::test {

// `use(record)` restores a model and works with it.
template <class Use>
void damaged_records_are_refused_or_safe(const online::Record& whole, int trials, Use use) {
  std::mt19937 random(2);
  const double numbers[] = {0, 1, 2, 5, -1, 0.5, 300, 1e300, 0x7FFFFFFF, 0xFFFFFFFF, std::nan("")};
  int refused = 0, used = 0;
  for (int trial = 0; trial < trials; ++trial) {
    online::Record record = whole;
    auto& field = std::next(record.doubles.begin(), trial % record.doubles.size())->second;
    if (field.empty()) continue;
    field[random() % field.size()] = numbers[random() % std::size(numbers)];
    try {
      use(std::move(record));
      ++used;
    } catch (const std::invalid_argument&) {
      ++refused;
    } catch (const Divergence&) {
      ++used;
    }
  }
  check(refused > trials / 10 && used > trials / 10, "both outcomes are tried");
}

}  // namespace lmcts::test
