// Many chains on one narrow X. A few neighbouring lanes hold a chain's θ and gradient in registers,
// and all the chains of a block read each row from shared memory, so neither predictors nor
// residuals ever reach device memory. A load of 16 bytes feeds 8 multiply-adds, and arithmetic
// bounds the speed.
//
// Lane l of a chain's n lanes has the quads l, l + n, ... of four coordinates each, so that
// neighbouring lanes read neighbouring banks.
#pragma once

#include "cuda/kernels/product.cuh"
#include "cuda/kernels/row_pass.cuh"

namespace lmcts::gpu {

// Some rows of X in shared memory, padded with zeros, and their rewards, weights and offsets.
template <class T>
struct StagedRows {
  int pitch;
  T *X, *rewards, *weights, *offsets;

  LMCTS_DEVICE explicit StagedRows(const FusedPlan& plan)
      : pitch(plan.pitch()),
        X(shared_memory<T>()),
        rewards(X + plan.staged_rows * pitch),
        weights(rewards + plan.staged_rows),
        offsets(weights + plan.staged_rows) {}

  // Starts and ends with a barrier.
  LMCTS_DEVICE void fill(const Observations<T>& data, Index first, int count) const {
    __syncthreads();
    const T* from = data.X + first * data.dim;
    for (int j = lane_index(); j < pitch; j += kWarp) {
      LMCTS_UNROLL_BY(8)
      for (int r = warp_index(); r < count; r += warp_count()) {
        X[r * pitch + j] = j < data.dim ? from[r * data.dim + j] : T{0};
      }
    }
    for (int r = thread_index(); r < count; r += thread_count()) {
      rewards[r] = data.rewards[first + r];
      weights[r] = data.weight(first + r);
      offsets[r] = data.offset(first + r);
    }
    __syncthreads();
  }

  // Adds the first `count` rows' part to this lane's share of a gradient.
  template <int kQuads>
  LMCTS_DEVICE void add(int count, Family family, int lanes, const Four<T> (&theta)[kQuads],
                        Four<T> (&gradient)[kQuads]) const {
    const T* own = X + 4 * (thread_index() % lanes);
    for (int r = 0; r < count; ++r, own += pitch) {
      Four<T> x[kQuads];
      T terms[4] = {};
      LMCTS_UNROLL
      for (int q = 0; q < kQuads; ++q) {
        x[q] = four_at(own + 4 * q * lanes);
        LMCTS_UNROLL
        for (int i = 0; i < 4; ++i) terms[i] += x[q].at[i] * theta[q].at[i];
      }
      T predictor = (terms[0] + terms[1]) + (terms[2] + terms[3]);
      for (int gap = 1; gap < lanes; gap *= 2)
        predictor += __shfl_xor_sync(kAllLanes, predictor, gap);
      const T residual = weighted(weights[r], mean_of(family, predictor + offsets[r]) - rewards[r]);
      LMCTS_UNROLL
      for (int i = 0; i < 4 * kQuads; ++i)
        gradient[i / 4].at[i % 4] += residual * x[i / 4].at[i % 4];
    }
  }
};

template <class T, int kQuads>
LMCTS_DEVICE void perform(const GlmFused<T, kQuads>& job) {
  const Walk<T>& walk = job.glm.walk;
  const Observations<T>& data = job.glm.data;
  const FusedPlan& plan = job.plan;
  // Neighbouring blocks read the same rows.
  const Index teams = plan.teams(walk.piece.chains), split = blockIdx.x / teams;
  const Index number = (blockIdx.x % teams * plan.threads + thread_index()) / plan.lanes;
  // Idle lanes go along with zeros, since shuffles and barriers need them.
  const int dim = number < walk.piece.chains ? walk.dim : 0;
  const Index chain = walk.piece.first_chain + (dim > 0 ? number : 0);
  const auto quad = [&](int q) { return q * plan.lanes + thread_index() % plan.lanes; };

  const T* origin = walk.origin(chain);
  Four<T> theta[kQuads];
  LMCTS_UNROLL
  for (int i = 0; i < 4 * kQuads; ++i) {
    const int j = 4 * quad(i / 4) + i % 4;
    theta[i / 4].at[i % 4] = j < dim && origin ? origin[j] : T{0};
  }

  const StagedRows<T> staged(plan);
  const Index first = split * plan.split_rows;
  const int rows = static_cast<int>(lesser<Index>(plan.split_rows, data.rows - first));
  for (std::uint32_t step = walk.piece.first_step; step < walk.piece.end_step; ++step) {
    Four<T> gradient[kQuads] = {};
    for (int done = 0; done < rows; done += plan.staged_rows) {
      const int count = lesser(plan.staged_rows, rows - done);
      if (count < rows || step == walk.piece.first_step) staged.fill(data, first + done, count);
      staged.add(count, data.family, plan.lanes, theta, gradient);
    }
    LMCTS_UNROLL
    for (int q = 0; q < kQuads; ++q) {
      if (4 * quad(q) >= dim) continue;
      if (plan.splits > 1) {
        four_at(job.part(number, quad(q), split)) = gradient[q];
        continue;
      }
      const Normals noise = normals(walk.seed, chain, step, quad(q));
      LMCTS_UNROLL
      for (int i = 0; i < 4; ++i) {
        if (4 * quad(q) + i >= dim) continue;
        T& value = theta[q].at[i];
        value = job.glm.step(chain, 4 * quad(q) + i, value, gradient[q].at[i], noise.value[i]);
        if (step + 1 == walk.piece.end_step) walk.theta[chain * dim + 4 * quad(q) + i] = value;
      }
    }
  }
}

// A warp for each quad of each chain.
template <class T>
LMCTS_DEVICE void perform(const FusedUpdate<T>& job) {
  const Walk<T>& walk = job.glm.walk;
  const int quads = (walk.dim + 3) / 4;
  for (Index task = grid_warp_index(); task < walk.piece.chains * quads;
       task += grid_warp_count()) {
    const Index number = task / quads, chain = walk.piece.first_chain + number;
    const int quad = static_cast<int>(task % quads), j = 4 * quad + lane_index();
    T terms[4] = {};
    LMCTS_UNROLL_BY(4)
    for (int split = lane_index(); split < job.plan.splits; split += kWarp) {
      const Four<T> part = four_at(job.part(number, quad, split));
      LMCTS_UNROLL
      for (int i = 0; i < 4; ++i) terms[i] += part.at[i];
    }
    const T gradient = sum_rows(terms);
    const Normals noise = normals(walk.seed, chain, walk.piece.first_step, quad);
    const T* origin = walk.origin(chain);
    LMCTS_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (lane_index() != i || j >= walk.dim) continue;
      const T value = origin ? origin[j] : T{0};
      walk.theta[chain * walk.dim + j] = job.glm.step(chain, j, value, gradient, noise.value[i]);
    }
  }
}

}  // namespace lmcts::gpu
