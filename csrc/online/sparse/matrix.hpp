// Sparse rows as callers give them, checked and brought to one form.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "common/errors.hpp"
#include "common/lanes.hpp"

namespace lmcts::online::sparse {

inline constexpr Index kMaxDim = 0x7FFFFFFF;
inline constexpr double kMaxValue = 1e30;  // Stored values are float32.

struct NonZero {
  std::uint32_t index;
  double value;
};

// Each row's indices rise strictly and lie below dim, and its values are finite and not zero. So
// one matrix has one form, whatever format it came in.
class Matrix {
 public:
  // From compressed rows, whose entries may be in any order. Repeated entries add up. `name` is
  // what an error calls the argument.
  template <class Int>
  Matrix(const char* name, Index dim, std::span<const Int> offsets, std::span<const Int> indices,
         std::span<const double> values)
      : dim_(dim) {
    const Index stored = static_cast<Index>(std::min(indices.size(), values.size()));
    if (offsets.empty() || offsets.front() < 0 || offsets.back() > stored ||
        !std::is_sorted(offsets.begin(), offsets.end())) {
      refuse(std::string(name) + " has a damaged indptr",
             "offsets that rise to at most its " + std::to_string(stored) + " entries");
    }
    entries_.resize(offsets.back() - offsets.front());
    offsets_.reserve(offsets.size());
    offsets_.push_back(0);
    NonZero* out = entries_.data();
    for (std::size_t row = 0; row + 1 < offsets.size(); ++row) {
      NonZero* const first = out;
      Index last = -1;
      bool tidy = true;
      for (Index i = offsets[row]; i < offsets[row + 1]; ++i) {
        const Index index = indices[i];
        if (index < 0 || index >= dim) {
          refuse(std::string(name) + " has the column index " + std::to_string(index),
                 "0 to " + std::to_string(dim - 1));
        }
        check_value(name, values[i]);
        tidy &= (index > last) & (values[i] != 0);
        last = index;
        *out++ = {static_cast<std::uint32_t>(index), values[i]};
      }
      if (!tidy) out = tidy_up(name, first, out);
      offsets_.push_back(out - entries_.data());
    }
    entries_.resize(offsets_.back());
  }

  // Adds rows of the same dim below these.
  void extend(const Matrix& more) {
    for (Index row = 0; row < more.size(); ++row) {
      entries_.insert(entries_.end(), more[row].begin(), more[row].end());
      offsets_.push_back(entries());
    }
  }

  Index dim() const { return dim_; }
  Index size() const { return static_cast<Index>(offsets_.size()) - 1; }
  Index entries() const { return static_cast<Index>(entries_.size()); }
  std::span<const NonZero> operator[](Index row) const {
    return {entries_.data() + offsets_[row], entries_.data() + offsets_[row + 1]};
  }

 private:
  static void check_value(const char* name, double value) {
    if (!(std::fabs(value) <= kMaxValue)) refuse_value(name, value);
  }

  [[noreturn, gnu::noinline]] static void refuse_value(const char* name, double value) {
    refuse(std::string(name) + " contains " + show(value),
           "finite numbers within ±" + show(kMaxValue));
  }

  // Sorts one row, adds up its repeated entries, drops its zeros and returns its new end.
  static NonZero* tidy_up(const char* name, NonZero* first, NonZero* last) {
    std::sort(first, last, [](const NonZero& a, const NonZero& b) {
      return a.index != b.index ? a.index < b.index : a.value < b.value;
    });
    NonZero* out = first;
    while (first != last) {
      NonZero total = *first++;
      while (first != last && first->index == total.index) total.value += first++->value;
      check_value(name, total.value);
      if (total.value != 0) *out++ = total;
    }
    return out;
  }

  Index dim_;
  std::vector<Index> offsets_;
  std::vector<NonZero> entries_;
};

}  // namespace lmcts::online::sparse
