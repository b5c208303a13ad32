// What is known of each feature that has appeared in a learned row. The others take no memory, so
// neither time nor memory depends on dim.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <vector>

#include "common/lanes.hpp"

namespace lmcts::sparse {

inline constexpr std::uint32_t kNone = 0xFFFFFFFF;

inline float saturated(double value) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  return static_cast<float>(std::clamp(value, -kLargest, kLargest));
}

// Fibonacci hashing, whose top bits are the good ones.
inline std::uint64_t scramble(std::uint64_t key) { return key * 0x9E3779B97F4A7C15u; }

struct Feature {
  std::uint32_t key = 0;
  std::uint32_t column = kNone;  // In the row buffer, while a stored row has this feature.
  double mode = 0;
  // The rows that have left the buffer add ½·precision·θ² − linear·θ to the loss.
  double precision = 0, linear = 0;
  float deviation = 0;  // The chain stands at mode + σ·deviation.
  float scale = 0;      // The root mean square of its non-zero values.
  float weight = 0;     // The total weight of those values.

  // Not zero for a feature that marks a column as present. That has no use for `weight`, which then
  // holds what rounding took from the column's first value.
  float rounded_origin = 0;

  bool marks_presence() const { return rounded_origin != 0; }
  void set_origin(double value) {
    rounded_origin = static_cast<float>(value);
    weight = static_cast<float>(value - rounded_origin);
  }
  double distance(double value) const {
    const double gap = value - rounded_origin - weight;
    return std::fabs(gap) > 1e-13 * std::fabs(value) ? gap : 0;
  }
};

// Features are numbered by `slot`, in order of arrival. Each takes 48 bytes, and 6 to 13 more in
// an open-addressing table of slots. They lie in pages, so growth copies none and leaves no slack.
class Features {
  static constexpr std::uint32_t kPage = 1024;
  static_assert(sizeof(Feature) == 48);

 public:
  std::uint32_t size() const { return size_; }
  Feature& operator[](std::uint32_t slot) { return pages_[slot / kPage][slot % kPage]; }
  const Feature& operator[](std::uint32_t slot) const { return pages_[slot / kPage][slot % kPage]; }

  // The key's slot, or kNone.
  std::uint32_t find(std::uint32_t key) const { return table_[place(key)]; }

  // Two hints, to give in this order some time before `find`. GCC drops calls to a function that
  // only prefetches, unless it is inlined first.
  LMCTS_INLINE void prefetch_slot(std::uint32_t key) const {
    __builtin_prefetch(&table_[home(key)]);
  }
  LMCTS_INLINE void prefetch_feature(std::uint32_t key) const {
    if (const std::uint32_t slot = table_[home(key)]; slot != kNone) {
      __builtin_prefetch(&(*this)[slot].key);
      __builtin_prefetch(&(*this)[slot].rounded_origin);
    }
  }

  // Adds a feature whose key is new, and returns its slot.
  std::uint32_t add(const Feature& feature) {
    if (size_ >= table_.size() / 8 * 5) grow();
    if (size_ % kPage == 0) pages_.emplace_back().reserve(kPage);
    pages_.back().push_back(feature);
    table_[place(feature.key)] = size_;
    return size_++;
  }

 private:
  std::size_t home(std::uint32_t key) const { return scramble(key) >> shift_; }
  std::size_t next(std::size_t at) const { return (at + 1) & (table_.size() - 1); }

  std::size_t place(std::uint32_t key) const {
    std::size_t at = home(key);
    while (table_[at] != kNone && (*this)[table_[at]].key != key) at = next(at);
    return at;
  }

  void grow() {
    std::vector<std::uint32_t>(2 * table_.size(), kNone).swap(table_);
    --shift_;
    for (std::uint32_t slot = 0; slot < size_; ++slot) {
      std::size_t at = home((*this)[slot].key);
      while (table_[at] != kNone) at = next(at);
      table_[at] = slot;
    }
  }

  std::vector<std::vector<Feature>> pages_;
  std::vector<std::uint32_t> table_ = std::vector<std::uint32_t>(1024, kNone);
  int shift_ = 64 - 10;
  std::uint32_t size_ = 0;
};

}  // namespace lmcts::sparse
