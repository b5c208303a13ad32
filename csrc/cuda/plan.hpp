// Which kernel runs a call, and in launches of what size: a pure function of the call's shapes and
// the device's limits.
#pragma once

#include "common/lanes.hpp"

namespace lmcts::gpu {

inline constexpr int kWarp = 32;
// The largest blocks that the kernels are compiled for.
inline constexpr int kCrewThreads = 512, kTileThreads = 256, kRegisterThreads = 64;
inline constexpr int kPlainThreads = 256, kFusedThreads = 128;
// A warp multiplies a band of this many rows by a vector, this many columns at a time.
inline constexpr int kBand = 8, kBandChunk = 128;
// Rows of X up to this wide stay in registers between their two uses. Of wider ones a warp takes
// kWideRows at a time.
inline constexpr int kNarrowDim = 256, kWideRows = 2;
// A thread of a tiled product has 4 rows of the result for this many chains. Both sides of every
// matrix in it are padded to a multiple of this too.
inline constexpr int kTileChains = 8;

// The largest V that the registers of a few lanes hold.
constexpr int register_dim(Index item_bytes) { return item_bytes == 4 ? 32 : 20; }

// A lane of a fused chain has at most this many quads of coordinates, and a chain this many lanes.
constexpr int fused_quads(Index item_bytes) { return item_bytes == 4 ? 8 : 4; }
inline constexpr int kFusedLanes = 4;

struct Limits {
  int multiprocessors;
  int block_threads;     // The most in one block.
  int resident_threads;  // The most on one multiprocessor.
  Index shared_bytes;    // The most that one block can ask for.
  int kilohertz;
  bool cooperative;  // Whether a launch can keep all its blocks resident.
};

struct Launch {
  Index blocks;
  int threads;
  Index shared_bytes = 0;
  bool cooperative = false;
};

// Steps first_step to end_step − 1 of some consecutive chains.
struct Piece {
  Index first_chain, chains;
  std::uint32_t first_step, end_step;
};

enum class Layout {
  kRegisters,  // A few lanes for each chain, with V in their registers.
  kCrews,      // One block or many for each chain.
  kFused,      // A few lanes for each chain, and a block's chains share each row of X.
  kTiles,      // Matrix products of one V or X with many chains.
};

struct CrewPlan {
  int size;      // Blocks for each chain.
  int threads;   // In each block.
  int share;     // Coordinates that a block updates.
  int segments;  // Warps that split a band of V between them.
  // How many rows of V or X a block keeps in shared memory, out of those that it reads.
  int cached_rows;
  Index workspace;     // Numbers that a block needs, those rows included.
  Index shared_bytes;  // The same in bytes, or zero if they have to live in device memory.
  Index mail_words;    // For each crew.

  Launch launch(Index crews) const { return {crews * size, threads, shared_bytes, size > 1}; }
};

// A product (rows, depth) × (depth, chains). A block has 4·quads rows of the result for `groups`
// groups of chains, and sums over one of `splits` parts of the depth.
struct TilePlan {
  int rows, depth;  // Padded.
  int quads, groups;
  int row_tiles, splits, split_depth;
  int chunk;  // The depth of the chains' side that is in shared memory at a time.
  Index shared_bytes;

  Launch launch(Index chains) const {
    const Index chain_tiles = ceil_div(chains, groups * kTileChains);
    return {chain_tiles * row_tiles * splits, quads * groups, shared_bytes};
  }
};

// A block has some chains, and one of `splits` parts of the rows.
struct FusedPlan {
  int lanes, quads;  // For each chain, and for each of its lanes.
  int threads;
  int splits, split_rows;
  int staged_rows;  // In shared memory at a time.
  Index shared_bytes;

  constexpr int pitch() const { return 4 * quads * lanes; }
  // The blocks that have one part of the rows.
  constexpr Index teams(Index chains) const { return ceil_div(chains * lanes, threads); }
  Launch launch(Index chains) const { return {teams(chains) * splits, threads, shared_bytes}; }
};

struct Plan {
  Layout layout;
  // The most in one piece, which bounds both its memory and the wait for Ctrl-C.
  Index chains, steps;
  CrewPlan crew;
  FusedPlan fused;
  TilePlan gradient;   // VΘ, or Xᵀ times the residuals.
  TilePlan predictor;  // XΘ.
};

struct LinearShape {
  Index chains, dim, item_bytes;
  bool shared_matrix;
};

struct GlmShape {
  Index chains, dim, item_bytes, rows;
  Index batch_size;  // Zero for the full gradient.
  bool variance_reduction;
};

Plan plan_steps(const LinearShape& shape, const Limits& limits);
Plan plan_steps(const GlmShape& shape, const Limits& limits);

// Crews that work out the defaults of `shape.chains` matrices. Its steps are Lanczos rows.
Plan plan_spectra(const LinearShape& shape, const Limits& limits);

// The crews layout, whether or not it is the best.
Plan plan_glm_crews(const GlmShape& shape, const Limits& limits);

Launch plan_registers(Index chains, Index dim, const Limits& limits);

// For a kernel whose threads stride over `count` items.
Launch plan_strided(Index count, const Limits& limits);

// How many chains' arms one launch scores.
Index plan_scoring(Index chains, Index arms, Index dim, const Limits& limits);

// How many warps share each of `items`: one, unless that would leave the GPU idle.
Index plan_slices(Index items, Index most, const Limits& limits);

}  // namespace lmcts::gpu
