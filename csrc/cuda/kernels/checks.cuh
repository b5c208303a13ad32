// Checks of the values going in and coming out. They only find a fault; the host names it.
#pragma once

#include "common/glm_plan.hpp"
#include "cuda/kernels/warp.cuh"

namespace lmcts::gpu {

template <class T>
LMCTS_DEVICE void perform(const ScreenValues<T>& job) {
  for (int which = 0; which < kMostRanges; ++which) {
    const auto& range = job.ranges[which];
    Finding first = kNothing;
    LMCTS_UNROLL_BY(8)
    for (Index i = grid_thread_index(); i < range.count; i += grid_thread_count()) {
      const T value = range.values[i];
      const bool inside = value >= range.lowest && value <= range.highest;
      first = lesser(first, inside ? kNothing : static_cast<Finding>(i));
    }
    if (first != kNothing) report(job.findings + which, first);
  }
}

// A lane compares 8 rows of one column with their mirror image, so that both reads use whole
// sectors of memory.
template <class T>
LMCTS_DEVICE void perform(const ScreenMatrices<T>& job) {
  const int dim = job.dim, strips = (dim + kBand - 1) / kBand * dim;
  for (Index task = grid_warp_index(); task < job.V.count * job.slices; task += grid_warp_count()) {
    const Index item = task / job.slices;
    const T* V = job.V.item(item);
    bool sound = true;
    double trace = 0, squares = 0;
    for (int strip = static_cast<int>(task % job.slices) * kWarp + lane_index(); strip < strips;
         strip += job.slices * kWarp) {
      const int first = strip / dim * kBand, j = strip % dim;
      if (j >= first + kBand) continue;
      T lower[kBand], upper[kBand];
      LMCTS_UNROLL
      for (int r = 0; r < kBand; ++r) {
        const int i = lesser(first + r, dim - 1);
        lower[r] = V[i * dim + j];
        upper[r] = V[j * dim + i];
      }
      LMCTS_UNROLL
      for (int r = 0; r < kBand; ++r) {
        const int i = first + r;
        if (i >= dim || i < j) continue;
        sound &= std::fabs(lower[r]) <= std::numeric_limits<T>::max();
        squares += (i == j ? 1 : 2) * double{lower[r]} * lower[r];
        if (i == j) {
          sound &= lower[r] > 0;
          trace += lower[r];
        } else if (lower[r] != upper[r]) {
          const T slack = kAsymmetry<T> * std::sqrt(V[i * dim + i]);
          sound &= std::fabs(lower[r] - upper[r]) <= slack * std::sqrt(V[j * dim + j]);
        }
      }
    }
    if (!sound) report(job.refused, item);
    if (!job.sums) continue;
    const MatrixSums sums = {warp_sum(trace), warp_sum(squares)};
    if (lane_index() == 0) job.sums[task] = sums;
  }
}

// A warp for each V.
template <class T>
LMCTS_DEVICE void perform(const BoundMatrices<T>& job) {
  for (Index item = grid_warp_index(); item < job.V.count; item += grid_warp_count()) {
    const MatrixSums* sums = job.sums + item * job.slices;
    MatrixSums total = {};
    LMCTS_UNROLL_BY(4)
    for (int slice = lane_index(); slice < job.slices; slice += kWarp) {
      total = {total.trace + sums[slice].trace, total.squares + sums[slice].squares};
    }
    if (job.slices > 1) total = {warp_sum(total.trace), warp_sum(total.squares)};
    if (lane_index() > 0) continue;
    job.bounds[item] = curvature_bound(total.trace, total.squares, job.dim);
    if (!(job.step_size * job.bounds[item] < 2)) report(job.unproven, item);
  }
}

// A warp for each V.
template <class T>
LMCTS_DEVICE void perform(const JudgeForms<T>& job) {
  const Products<T>& of = job.of;
  for (Index item = grid_warp_index(); item < of.V.count; item += grid_warp_count()) {
    const T* theta = of.vectors + of.V.chain_of(item, 0) * of.dim;
    double form = 0, squares = 0, trace = 0;
    LMCTS_UNROLL_BY(8)
    for (int i = lane_index(); i < of.dim; i += kWarp) {
      form += double{theta[i]} * of.products[item * of.dim + i];
      squares += double{theta[i]} * theta[i];
      trace += of.V.item(item)[i * of.dim + i];
    }
    const bool indefinite = shows_indefinite(warp_sum(form), warp_sum(squares), warp_sum(trace));
    if (indefinite && lane_index() == 0) report(job.indefinite, item);
  }
}

// A warp for each chain.
template <class T>
LMCTS_DEVICE void perform(const JudgeDistances<T>& job) {
  const auto distance = [&](const T* point) {
    double squares = 0;
    for (int i = lane_index(); i < job.dim; i += kWarp) {
      const double gap = double{point[i]} - job.origin[i];
      squares += gap * gap;
    }
    return std::sqrt(warp_sum(squares));
  };
  for (Index chain = grid_warp_index(); chain < job.chains; chain += grid_warp_count()) {
    const double end = distance(job.theta + chain * job.dim);
    const double start = job.start.data ? distance(job.start.of(chain)) : 0;
    if (strayed(end, start, job.reach) && lane_index() == 0) report(job.lost, chain);
  }
}

}  // namespace lmcts::gpu
