// What a Draw keeps to spare the next call its set-up. It is only a cache: a sampler checks it
// against the new problem, and does without one that does not fit.
#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "common/lanes.hpp"

namespace lmcts {

// Bounds on the curvature, and how much of their margin may have been used up since, from 0 to 1.
struct KeptBounds {
  double smallest = 0, largest = 0, drift = 0;
};

struct Memo {
  // Draws can be pickled, so a kind whose meaning changes needs a new number.
  enum Kind : std::int32_t { kNone, kLinear, kGlm, kMala };

  Kind kind = kNone;
  // Whether the steps were left to the default. Only then is `smallest` a bound, and the draw
  // right.
  bool converged = false;
  double temperature = 0;
  std::vector<KeptBounds> bounds = {};  // One for each matrix.
  std::vector<double> numbers = {};     // As the sampler of that kind lays them out.

  bool fits(Kind wanted, Index matrices, Index count) const {
    return kind == wanted && std::ssize(bounds) == matrices && std::ssize(numbers) == count;
  }

  std::size_t byte_count() const {
    return sizeof(Header) + bounds.size() * sizeof(KeptBounds) + numbers.size() * sizeof(double);
  }

  void to_bytes(char* out) const {
    const Header header = {kind, converged, temperature, bounds.size()};
    out = std::copy_n(reinterpret_cast<const char*>(&header), sizeof header, out);
    out = std::copy_n(reinterpret_cast<const char*>(bounds.data()),
                      bounds.size() * sizeof(KeptBounds), out);
    std::copy_n(reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(double),
                out);
  }

  static Memo from_bytes(std::string_view bytes) {
    const auto take = [&](void* to, std::size_t count) {
      bytes.remove_prefix(bytes.copy(static_cast<char*>(to), count));
    };
    Header header = {};
    take(&header, sizeof header);
    if (header.matrices > bytes.size() / sizeof(KeptBounds)) return {};
    Memo memo = {Kind{header.kind}, header.converged != 0, header.temperature};
    memo.bounds.resize(header.matrices);
    take(memo.bounds.data(), header.matrices * sizeof(KeptBounds));
    memo.numbers.resize(bytes.size() / sizeof(double));
    take(memo.numbers.data(), memo.numbers.size() * sizeof(double));
    return memo;
  }

 private:
  struct Header {
    std::int32_t kind, converged;
    double temperature;
    std::uint64_t matrices;
  };
};

}  // namespace lmcts
