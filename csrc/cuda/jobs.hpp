// The arguments of every kernel. A job's type chooses its kernel: `perform(job)` in kernels/.
// All pointers are to device memory.
#pragma once

#include "common/underdamped.hpp"
#include "cuda/runtime.hpp"

namespace lmcts::gpu {

// Queues the job's kernel. kernels.cu lists the jobs.
template <class Job>
void run(Device& device, const Launch& launch, const Job& job);

// A kernel is compiled for kBlocks resident blocks of kThreads, which caps its registers.
template <int kMostThreads, int kResidentBlocks = 1>
struct Bounds {
  static constexpr int kThreads = kMostThreads, kBlocks = kResidentBlocks;
};
using Strided = Bounds<kPlainThreads, 2>;

// A check lowers its finding to the index of the first thing that it objects to.
using Finding = unsigned;
inline constexpr Finding kNothing = 0xFFFFFFFFu;

// ---- Steps ----

// One coordinate's step: θ ← θ − η·∇L(θ) + sqrt(2ητ)·ε, or that of common/baoab.hpp.
template <class T>
struct Update {
  T step_size, noise_scale;
  Baoab<T> underdamped;

  static Update of(const Schedule& schedule, double temperature) {
    return {static_cast<T>(schedule.step_size),
            static_cast<T>(std::sqrt(2 * schedule.step_size * temperature)),
            Baoab<T>::of({schedule.step_size, schedule.low}, temperature)};
  }
  LMCTS_INLINE T operator()(T theta, T gradient, T noise) const {
    return theta - step_size * gradient + noise_scale * noise;
  }
};

// One launch's part of a call.
template <class T>
struct Walk {
  Batched<T> start;
  T* theta;     // (all chains, dim). Registers and crews keep the chains here between launches.
  T* momentum;  // (all chains, dim), or null for Algorithm 1. It is set before the first launch.
  int dim;
  Update<T> update;
  std::uint64_t seed;
  Piece piece;

  // Where a chain stands before this piece. Null means zeros.
  LMCTS_INLINE const T* origin(Index chain) const {
    if (piece.first_step > 0) return theta + chain * dim;
    return start.data ? start.of(chain) : nullptr;
  }

  // Coordinate j of a chain after a step. One thread takes all of a launch's steps on it, so its
  // momentum stays in the cache, and costs the kernels no register.
  LMCTS_INLINE T step(const Update<T>& by, Index chain, int j, T now, T gradient, T noise) const {
    if (!momentum) return by(now, gradient, noise);
    return by.underdamped(now, momentum[chain * dim + j], gradient, noise);
  }
};

// A plan, and the device memory that it asks for. Either part may be null.
template <class T>
struct Crews {
  CrewPlan plan;
  T* workspaces;
  std::uint64_t* mail;  // Zero at every launch.
};

template <class T>
struct LinearWalk {
  Walk<T> walk;
  Batched<T> V, b;
  const Update<T>* updates;  // One for each V, or null for the walk's.

  LMCTS_INLINE Update<T> update(Index item) const { return updates ? updates[item] : walk.update; }
};

// For a V of 4·kQuads rows, or up to three fewer.
template <class T, int kQuads>
struct LinearRegisters {
  using Size = Bounds<kRegisterThreads>;
  LinearWalk<T> linear;
};

template <class T>
struct LinearCrews {
  using Size = Bounds<kCrewThreads>;
  LinearWalk<T> linear;
  Crews<T> crews;
};

// Matrices are padded, and have a column for each chain of the piece. A block that has all rows of
// its chains can take many steps; otherwise the piece must be one step.
template <class T>
struct LinearTiles {
  using Size = Bounds<kTileThreads>;
  Walk<T> walk;
  TilePlan plan;
  Index columns;
  const T *V_transposed, *b;
  T* theta[2];  // Before an even step, and before an odd one.
};

template <class T>
struct Observations {
  const T *X, *rewards;
  const T* weights;  // Null for ones.
  const T* offsets;  // Null for zeros.
  int rows, dim;
  Family family;

  LMCTS_INLINE T weight(Index row) const { return weights ? weights[row] : T{1}; }
  LMCTS_INLINE T offset(Index row) const { return offsets ? offsets[row] : T{0}; }
};

template <class T>
struct GlmWalk {
  Walk<T> walk;
  Observations<T> data;
  const T *ridge, *prior_mean;  // (dim).

  // `gradient` is the rows' part.
  LMCTS_INLINE T step(Index chain, int j, T now, T gradient, T noise) const {
    return walk.step(walk.update, chain, j, now, with_prior(j, now, gradient), noise);
  }
  LMCTS_INLINE T with_prior(int j, T now, T gradient) const {
    return gradient + ridge[j] * (now - prior_mean[j]);
  }
};

template <class T>
struct GlmCrews {
  using Size = Bounds<kCrewThreads>;
  GlmWalk<T> glm;
  Crews<T> crews;
  int batch_size;        // Zero for the full gradient.
  std::uint32_t period;  // Steps between two anchors, or zero for none.
  T* anchors;            // (the piece's chains, dim), kept between launches.
};

// With one split it takes all the piece's steps. With more the piece is one step, whose update is
// a launch of its own.
template <class T>
struct FusedWalk {
  GlmWalk<T> glm;
  FusedPlan plan;
  T* parts;  // (the piece's chains, quads, splits, 4), which sum to the rows' gradient.

  LMCTS_INLINE T* part(Index number, int quad, Index split) const {
    return parts + 4 * ((number * ceil_div(glm.data.dim, 4) + quad) * plan.splits + split);
  }
};

template <class T, int kQuads>
struct GlmFused : FusedWalk<T> {
  using Size = Bounds<kFusedThreads, 4>;
};
template <class T>
struct FusedUpdate : FusedWalk<T> {
  using Size = Strided;
};

// Matrices are padded, and have a column for each chain of the piece, which is one step.
template <class T>
struct GlmTiles {
  GlmWalk<T> glm;
  TilePlan predictor, gradient;
  Index columns;
  const T *X, *X_transposed;
  T* theta;      // (dim, columns).
  T* residuals;  // (rows, columns).
  T* parts;      // (splits, dim, columns), which sum to the rows' gradient.
};

// The three launches of such a step.
template <class T>
struct TileResiduals : GlmTiles<T> {
  using Size = Bounds<kTileThreads>;
};
template <class T>
struct TileGradient : GlmTiles<T> {
  using Size = Bounds<kTileThreads>;
};
template <class T>
struct TileUpdate : GlmTiles<T> {
  using Size = Strided;
};

// ---- Defaults ----

// Runs `plan_linear` or `plan_underdamped` for some consecutive V's, with a crew for each.
template <class T>
struct PlanMatrices {
  using Size = Bounds<kCrewThreads>;
  const T* V;
  int dim;
  Schedule given;
  const double* step_sizes;  // In place of the given one, unless null.
  double temperature;
  bool underdamped, continues;
  const double* bounds;                     // Null for none.
  const double *longest_b, *longest_start;  // Null if they are not needed.
  // Null data unless each V has one b, which is that of its first chain. V is item `first` of all.
  Batched<T> b, all_V;
  Index first;
  Crews<T> crews;
  int capacity;
  LanczosRow* rows;  // (blocks, capacity).
  struct Outcome {
    LinearPlan plan;
    bool finished;  // False if it needed more rows.
  }* outcomes;
  Finding* doubted;  // Finds a V whose outcome has a fault or is unfinished.

  template <class Rows>
  LMCTS_SHARED LinearPlan plan(Schedule own, Spectrum<Rows>& spectrum, double bound,
                               Distance distance) const {
    if (underdamped) return plan_underdamped<T>(own, temperature, continues, spectrum, distance);
    return plan_linear<T>(own, temperature, spectrum, bound, distance.b);
  }
};

// The greatest length among the vectors that go with each V.
template <class T>
struct LongestVectors {
  using Size = Strided;
  Batched<T> V, vectors;
  Index chains;
  double* longest;  // (V.count), zero at the launch.
};

// Each V times the vector of its first chain.
template <class T>
struct Products {
  using Size = Strided;
  Batched<T> V;
  int dim;
  const T* vectors;  // (chains, dim).
  T* products;       // (V.count, dim).
};

// The rows' gradient at `theta`, or with a `direction` their Hessian there times it. One crew.
template <class T>
struct GlmProbe {
  using Size = Bounds<kCrewThreads>;
  Observations<T> data;
  Crews<T> crews;
  const T *theta, *direction;
  T* result;
};

// One block's part of a RowCurvature, and of the misfit.
struct RowSums {
  double curvature, squared_curvature, misfit;
};

// Needs a double of shared memory for each warp.
template <class T>
struct GlmSums {
  using Size = Strided;
  Observations<T> data;
  const T* theta;
  bool moved;              // Until then all predictors are zero.
  RowSums* sums;           // (blocks).
  double* longest_square;  // Zero at the first launch.
  T* means;                // Out, unless null: (rows).
};

// ---- Checks ----

inline constexpr int kMostRanges = 6;

// Finds numbers outside closed ranges, NaN included.
template <class T>
struct ScreenValues {
  using Size = Strided;
  struct Range {
    const T* values;
    Index count;
    T lowest, highest;
  } ranges[kMostRanges];
  Finding* findings;  // One for each range.
};

struct MatrixSums {
  double trace, squares;
};

// Finds a V that `check_matrix` refuses. A warp reads one of `slices` parts of a V.
template <class T>
struct ScreenMatrices {
  using Size = Strided;
  Batched<T> V;
  int dim, slices;
  MatrixSums* sums;  // (V.count, slices), or null if they are not wanted.
  Finding* refused;
};

// Gives each V's `curvature_bound`, and finds a V for which that does not prove `step_size` stable.
template <class T>
struct BoundMatrices : ScreenMatrices<T> {
  double step_size;
  double* bounds;  // (V.count).
  Finding* unproven;
};

// Finds a V whose first chain `shows_indefinite`.
template <class T>
struct JudgeForms {
  using Size = Strided;
  Products<T> of;
  Finding* indefinite;
};

// Finds a chain that has `strayed`.
template <class T>
struct JudgeDistances {
  using Size = Strided;
  const T *theta, *origin;
  Batched<T> start;
  Index chains;
  int dim;
  double reach;
  Finding* lost;
};

// ---- Arms ----

template <class T>
struct BestArm {
  T score;
  int arm;
};

// A warp finds the best in one of `slices` parts of a chain's arms. With one part that is the
// answer; with more, PickArms follows.
template <class T>
struct ScoreArms {
  using Size = Strided;
  Batched<T> arms;
  const T* theta;
  Index first_chain, chains;
  int arm_count, dim, slices;
  BestArm<T>* best;  // (chains, slices).
  std::int64_t* chosen;
  Finding* overflowed;
};

template <class T>
struct PickArms : ScoreArms<T> {};

// ---- Copies ----

// The items of `count` chains, as the rows or the columns of a matrix padded with zeros.
template <class T>
struct Pack {
  using Size = Strided;
  Batched<T> from;  // Null data is zeros.
  Index first, count, dim;
  bool as_columns;
  T* to;
};

// From the columns of a padded matrix to (count, dim).
template <class T>
struct Unpack {
  using Size = Strided;
  const T* from;
  Index count, dim;
  T* to;
};

struct NumberType {
  enum Kind { kSigned, kUnsigned, kFloat, kBrainFloat } kind;
  int bytes;
};

// A strided array of any type, to C order and T.
template <class T>
struct Convert {
  using Size = Strided;
  const void* from;
  NumberType type;
  int axes;
  Index extent[kMaxAxes + 2], stride[kMaxAxes + 2], count;
  T* to;
};

}  // namespace lmcts::gpu
