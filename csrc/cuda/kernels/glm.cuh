// Steps of a GLM, whose gradient is Σ wᵢ·(mean(xᵢ·θ + offsetᵢ) − rᵢ)·xᵢ plus the prior's, and the
// sums over rows from which the host works out the defaults.
#pragma once

#include "cuda/kernels/crew.cuh"
#include "cuda/kernels/product.cuh"
#include "cuda/kernels/row_pass.cuh"

namespace lmcts::gpu {

// Each block sums the gradient over its part of the rows, or of the minibatch.
template <class T, bool kShared>
LMCTS_DEVICE void perform(const GlmCrews<T>& job, Crew<T, kShared>& crew) {
  const Walk<T>& walk = job.glm.walk;
  const Observations<T>& data = job.glm.data;
  const int dim = walk.dim;
  T *theta = crew.claim(dim), *gradient = crew.claim(dim);
  // The anchor's gradient is this block's part alone, and joins the crew's sum at every step.
  T *anchor = crew.claim(dim), *anchor_gradient = crew.claim(dim);
  const Rows all = Rows::part(data.rows, crew.rank, crew.size);
  RowPass<T, kShared> pass(data, crew);
  pass.cached_rows = lesser(job.crews.plan.cached_rows, all.count);
  pass.cache = crew.keep(data.X + Index{all.first} * dim, pass.cached_rows);

  Rows batch = Rows::part(job.batch_size, crew.rank, crew.size);
  batch.minibatch = true;
  batch.seed = walk.seed;
  batch.chain = walk.piece.first_chain + crew.number;
  const T batch_scale = job.batch_size ? T(static_cast<double>(data.rows) / job.batch_size) : T{1};

  T* kept_anchor = job.period ? job.anchors + Index{crew.number} * dim + crew.first : nullptr;
  if (job.period && walk.piece.first_step % job.period != 0) {
    crew.exchange(anchor, [&](int i) { return kept_anchor[i]; });
    // A block that owns no coordinates must not fall an exchange behind; only a sum waits for it.
    for (int i = thread_index(); i < dim; i += thread_count()) gradient[i] = 0;
    __syncthreads();
    crew.sum(gradient);
  }

  const auto differentiate = [&](std::uint32_t step) {
    const bool moves = job.period && step % job.period == 0;
    if (moves) {
      for (int i = thread_index(); i < dim; i += thread_count()) anchor[i] = theta[i];
      for (int i = thread_index(); i < crew.owned; i += thread_count()) {
        kept_anchor[i] = theta[crew.first + i];
      }
      __syncthreads();
    }
    batch.step = step;
    // A loop, so that the pass is compiled once.
    LMCTS_UNROLL_BY(1)
    for (bool at_anchor = moves || (job.period && step == walk.piece.first_step);;
         at_anchor = false) {
      const bool anchored = job.period && !at_anchor;
      const T scale = at_anchor ? T{1} : batch_scale;
      Rows rows = all;
      if (job.batch_size && !at_anchor) rows = batch;
      pass(rows, at_anchor ? anchor : theta, anchored ? anchor : nullptr,
           !job.batch_size && step % 2, at_anchor ? anchor_gradient : gradient,
           [&](T reward, T offset, T along_theta, T along_anchor) {
             return scale * (mean_of(data.family, along_theta + offset) -
                             (anchored ? mean_of(data.family, along_anchor + offset) : reward));
           });
      if (!at_anchor) break;
    }
    if (job.period) {
      for (int i = thread_index(); i < dim; i += thread_count()) gradient[i] += anchor_gradient[i];
      __syncthreads();
    }
    crew.sum(gradient);
  };
  crew.walk(walk, walk.update, theta, differentiate, [&](int i) {
    return job.glm.with_prior(crew.first + i, theta[crew.first + i], gradient[crew.first + i]);
  });
}

template <class T>
LMCTS_DEVICE void perform(const GlmCrews<T>& job) {
  with_crew(job.crews, job.glm.data.dim, [&](auto& crew) { perform(job, crew); });
}

template <class T, bool kShared>
LMCTS_DEVICE void perform(const GlmProbe<T>& job, Crew<T, kShared>& crew) {
  const Observations<T>& data = job.data;
  T* terms = crew.claim(data.dim);
  const RowPass<T, kShared> pass(data, crew);
  pass(Rows::part(data.rows, crew.rank, crew.size), job.theta, job.direction, false, terms,
       [&](T reward, T offset, T along_theta, T along) {
         const T mean = mean_of(data.family, along_theta + offset);
         return job.direction ? variance_of(data.family, mean) * along : mean - reward;
       });
  crew.sum(terms);
  for (int i = crew.first + thread_index(); i < crew.first + crew.owned; i += thread_count()) {
    job.result[i] = terms[i];
  }
}

template <class T>
LMCTS_DEVICE void perform(const GlmProbe<T>& job) {
  with_crew(job.crews, job.data.dim, [&](auto& crew) { perform(job, crew); });
}

template <class T>
LMCTS_DEVICE void perform(const GlmSums<T>& job) {
  const Observations<T>& data = job.data;
  const double spread = variance_of(data.family, mean_of(data.family, T{0}));
  RowSums own = {};
  double longest_square = 0;
  for (Index band = grid_warp_index(); band * kBand < data.rows; band += grid_warp_count()) {
    const int first = static_cast<int>(band * kBand), row = first + lane_index();
    const T product = band_dots(data.X, first, data.rows, job.theta, data.dim);
    const T squared_length = band_dots<true>(data.X, first, data.rows, job.theta, data.dim);
    if (lane_index() >= kBand || row >= data.rows) continue;
    const T mean = mean_of(data.family, job.moved ? product + data.offset(row) : T{0});
    if (job.means) job.means[row] = mean;
    if (data.weight(row) == 0) continue;
    const double weight = data.weight(row);
    const double miss = data.rewards[row] - double{mean_of(data.family, data.offset(row))};
    const double curvature = weight * variance_of(data.family, mean) * squared_length;
    own.curvature += curvature;
    own.squared_curvature += curvature * curvature;
    own.misfit += weight * miss * miss / spread;
    longest_square = std::fmax(longest_square, double{squared_length});
  }
  if (longest_square > 0) raise_to(job.longest_square, longest_square);
  double* space = shared_memory<double>();
  own = {block_sum(own.curvature, space), block_sum(own.squared_curvature, space),
         block_sum(own.misfit, space)};
  if (thread_index() == 0) job.sums[blockIdx.x] = own;
}

template <class T>
LMCTS_DEVICE void perform(const TileResiduals<T>& job) {
  const Observations<T>& data = job.glm.data;
  const Tile tile(job.predictor, job.columns);
  T sum[4][kTileChains] = {};
  tile.multiply(job.X_transposed, job.theta, sum);
  if (!tile.inside()) return;
  LMCTS_UNROLL
  for (int i = 0; i < 4; ++i) {
    const bool real = tile.row + i < data.rows;
    const T weight = real ? data.weight(tile.row + i) : T{0};
    const T reward = real ? data.rewards[tile.row + i] : T{0};
    const T offset = real ? data.offset(tile.row + i) : T{0};
    LMCTS_UNROLL
    for (int c = 0; c < kTileChains; ++c)
      sum[i][c] = weighted(weight, mean_of(data.family, sum[i][c] + offset) - reward);
  }
  tile.store(sum, job.residuals);
}

template <class T>
LMCTS_DEVICE void perform(const TileGradient<T>& job) {
  const Tile tile(job.gradient, job.columns);
  T sum[4][kTileChains] = {};
  tile.multiply(job.X, job.residuals, sum);
  if (tile.inside()) tile.store(sum, job.parts + tile.split * job.columns * job.gradient.rows);
}

// A thread for each four coordinates of each chain.
template <class T>
LMCTS_DEVICE void perform(const TileUpdate<T>& job) {
  const Walk<T>& walk = job.glm.walk;
  const Index part_size = job.columns * job.gradient.rows;
  for (Index task = grid_thread_index(); task < part_size / 4; task += grid_thread_count()) {
    const Index column = task % job.columns;
    const int quad = static_cast<int>(task / job.columns);
    if (column >= walk.piece.chains) continue;
    const Index chain = walk.piece.first_chain + column, place = 4 * quad * job.columns + column;
    T gradient[4] = {};
    LMCTS_UNROLL_BY(4)
    for (int split = 0; split < job.gradient.splits; ++split) {
      LMCTS_UNROLL
      for (int i = 0; i < 4; ++i)
        gradient[i] += job.parts[split * part_size + place + i * job.columns];
    }
    const Normals noise = normals(walk.seed, chain, walk.piece.first_step, quad);
    LMCTS_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (4 * quad + i >= walk.dim) break;
      T& theta = job.theta[place + i * job.columns];
      theta = job.glm.step(chain, 4 * quad + i, theta, gradient[i], noise.value[i]);
    }
  }
}

}  // namespace lmcts::gpu
