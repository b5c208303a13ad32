// Steps of the linear model, whose gradient is Vθ − b, in each of the three layouts.
#pragma once

#include "cuda/kernels/crew.cuh"
#include "cuda/kernels/product.cuh"

namespace lmcts::gpu {

// kQuads neighbouring lanes run a chain. Each has four rows of V in registers, which match the four
// normals of one Philox block, and gets θ by shuffles. Arithmetic bounds it, mostly the noise's.
template <class T, int kQuads>
LMCTS_DEVICE void perform(const LinearRegisters<T, kQuads>& registers) {
  const LinearWalk<T>& job = registers.linear;
  constexpr int kChains = kWarp / kQuads;
  const Walk<T>& walk = job.walk;
  const int dim = walk.dim, quad = lane_index() % kQuads, leader = lane_index() - quad;
  const Index number = grid_warp_index() * kChains + lane_index() / kQuads;
  // Idle lanes go along with zeros, since shuffles need the whole warp.
  const bool busy = lane_index() < kChains * kQuads && number < walk.piece.chains;
  const Index chain = walk.piece.first_chain + (busy ? number : 0), item = job.V.item_of(chain);
  const int rows = busy ? dim - 4 * quad : 0;

  const T* V = job.V.item(item) + 4 * quad;
  const T* b = job.b.of(chain);
  const T* origin = walk.origin(chain);
  T matrix[4][4 * kQuads], target[4], theta[4], momentum[4];
  LMCTS_UNROLL
  for (int i = 0; i < 4; ++i) {
    // Read as columns, so that a chain's lanes load neighbouring numbers.
    LMCTS_UNROLL
    for (int k = 0; k < 4 * kQuads; ++k) matrix[i][k] = i < rows && k < dim ? V[k * dim + i] : T{0};
    target[i] = i < rows ? b[4 * quad + i] : T{0};
    theta[i] = i < rows && origin ? origin[4 * quad + i] : T{0};
    momentum[i] = i < rows && walk.momentum ? walk.momentum[chain * dim + 4 * quad + i] : T{0};
  }

  const Update<T> update = job.update(item);
  for (std::uint32_t step = walk.piece.first_step; step < walk.piece.end_step; ++step) {
    T gradient[4] = {-target[0], -target[1], -target[2], -target[3]};
    LMCTS_UNROLL
    for (int k = 0; k < 4 * kQuads; ++k) {
      const T coordinate = __shfl_sync(kAllLanes, theta[k % 4], (leader + k / 4) % kWarp);
      LMCTS_UNROLL
      for (int i = 0; i < 4; ++i) gradient[i] += matrix[i][k] * coordinate;
    }
    const Normals noise = normals(walk.seed, chain, step, quad);
    LMCTS_UNROLL
    for (int i = 0; i < 4; ++i) {
      const T drawn = noise.value[i];
      const T next = walk.momentum ? update.underdamped(theta[i], momentum[i], gradient[i], drawn)
                                   : update(theta[i], gradient[i], drawn);
      theta[i] = i < rows ? next : T{0};
    }
  }
  LMCTS_UNROLL
  for (int i = 0; i < 4; ++i) {
    if (i < rows) walk.theta[chain * dim + 4 * quad + i] = theta[i];
    if (i < rows && walk.momentum) walk.momentum[chain * dim + 4 * quad + i] = momentum[i];
  }
}

// A block's rows of V, in shared memory if they fit. Reading them bounds the speed of a large V,
// and the crew's exchange that of a small one.
template <class T, bool kShared = false>
class OwnRows {
 public:
  // A barrier must come before the first product.
  LMCTS_DEVICE OwnRows(Crew<T, kShared>& crew, const CrewPlan& plan, const T* V)
      : crew_(crew),
        plan_(plan),
        rows_(V + Index{crew.first} * crew.dim),
        dots_(crew.claim(plan.segments * plan.share)),
        cache_(crew.keep(rows_, plan.cached_rows > 0 ? crew.owned : 0)) {}

  // Ends with a barrier. Going backwards every other time starts on the rows that L2 still holds.
  LMCTS_DEVICE void multiply(const T* vector, bool backwards) const {
    const int bands = (crew_.owned + kBand - 1) / kBand;
    for (int task = warp_index(); task < bands * plan_.segments; task += warp_count()) {
      const int band = task / plan_.segments, segment = task % plan_.segments;
      const int row = kBand * (backwards ? bands - 1 - band : band);
      const auto dots = [&](const T* rows) {
        return band_dots(rows, row, crew_.owned, vector, crew_.dim, segment, plan_.segments);
      };
      // Two calls, as one on either pointer would need generic loads.
      const T dot = plan_.cached_rows > 0 ? dots(cache_) : dots(rows_);
      if (lane_index() < kBand) dots_[segment * plan_.share + row + lane_index()] = dot;
    }
    __syncthreads();
  }

  LMCTS_DEVICE T product(int row) const {
    T total = 0;
    for (int segment = 0; segment < plan_.segments; ++segment) {
      total += dots_[segment * plan_.share + row];
    }
    return total;
  }

 private:
  const Crew<T, kShared>& crew_;
  const CrewPlan& plan_;
  const T* rows_;
  T* dots_;
  const T* cache_;
};

template <class T, bool kShared>
LMCTS_DEVICE void perform(const LinearCrews<T>& job, Crew<T, kShared>& crew) {
  const LinearWalk<T>& linear = job.linear;
  const Index chain = linear.walk.piece.first_chain + crew.number, item = linear.V.item_of(chain);
  T* theta = crew.claim(crew.dim);
  const OwnRows<T, kShared> rows(crew, job.crews.plan, linear.V.item(item));
  const T* b = linear.b.of(chain) + crew.first;
  crew.walk(
      linear.walk, linear.update(item), theta,
      [&](std::uint32_t step) { rows.multiply(theta, step % 2); },
      [&](int i) { return rows.product(i) - b[i]; });
}

template <class T>
LMCTS_DEVICE void perform(const LinearCrews<T>& job) {
  with_crew(job.crews, job.linear.walk.dim, [&](auto& crew) { perform(job, crew); });
}

template <class T>
LMCTS_DEVICE void perform(const LinearTiles<T>& job) {
  const Walk<T>& walk = job.walk;
  const Tile tile(job.plan, job.columns);
  for (std::uint32_t step = walk.piece.first_step; step < walk.piece.end_step; ++step) {
    const T* before = job.theta[step % 2];
    T product[4][kTileChains] = {};
    tile.multiply(job.V_transposed, before, product);
    if (!tile.inside()) continue;
    LMCTS_UNROLL
    for (int half = 0; half < kTileChains; half += 4) {
      const Index place = tile.row * job.columns + tile.column + half;
      Four<T> theta[4], b[4];
      LMCTS_UNROLL
      for (int i = 0; i < 4; ++i) {
        theta[i] = four_at(before + place + i * job.columns);
        b[i] = four_at(job.b + place + i * job.columns);
      }
      LMCTS_UNROLL
      for (int c = 0; c < 4; ++c) {
        const Index chain = walk.piece.first_chain + tile.column + half + c;
        if (tile.column + half + c >= walk.piece.chains) continue;
        const Normals noise = normals(walk.seed, chain, step, tile.row / 4);
        LMCTS_UNROLL
        for (int i = 0; i < 4; ++i) {
          if (tile.row + i >= walk.dim) continue;
          T& entry = theta[i].at[c];
          entry = walk.step(walk.update, chain, tile.row + i, entry,
                            product[i][half + c] - b[i].at[c], noise.value[i]);
        }
      }
      LMCTS_UNROLL
      for (int i = 0; i < 4; ++i) {
        if (tile.row + i >= walk.dim) break;
        four_at(job.theta[(step + 1) % 2] + place + i * job.columns) = theta[i];
      }
    }
  }
}

}  // namespace lmcts::gpu
