// A product of small matrices, for which Eigen's packing would cost more than the arithmetic.
#pragma once

#include "online/algebra/rows.hpp"

namespace lmcts::online {

// Element (i, j) is at values[i·row_step + j·column_step], so it may be a transpose.
struct Factors {
  const double* values;
  Index rows, columns, row_step, column_step;
};

// Row i of `out` = Σ factors(i, j) · row j of `in`. Rows of `in` are `length` long, a multiple of
// four. Equal rows of factors give equal results, to the bit.
inline void mix_rows(const Factors& factors, const double* in, Index length, double* out,
                     Index out_stride) {
  constexpr int kRows = 5;  // With two vectors across, that fills the registers.
  const auto tile = [&]<int kAcross>(Index first, Index at) {
    const double* factor[kRows];
    LMCTS_UNROLL(i, kRows) {
      factor[i] = factors.values + std::min(first + i, factors.rows - 1) * factors.row_step;
    }
    Vec<double> total[kRows][kAcross] = {};
    for (Index j = 0; j < factors.columns; ++j) {
      Vec<double> part[kAcross];
      LMCTS_UNROLL(k, kAcross) part[k] = in_register(load(in + j * length + at + k * kWidth));
      LMCTS_UNROLL(i, kRows) {
        const Vec<double> weight = splat(factor[i][j * factors.column_step]);
        LMCTS_UNROLL(k, kAcross) total[i][k] += weight * part[k];
      }
    }
    LMCTS_UNROLL(i, kRows) {
      double* row = out + std::min(first + i, factors.rows - 1) * out_stride + at;
      LMCTS_UNROLL(k, kAcross) store(row + k * kWidth, total[i][k]);
    }
  };
  for (Index first = 0; first < factors.rows; first += kRows) {
    Index at = 0;
    for (; at + 2 * kWidth <= length; at += 2 * kWidth) tile.operator()<2>(first, at);
    if (at < length) tile.operator()<1>(first, at);
  }
}

}  // namespace lmcts::online
