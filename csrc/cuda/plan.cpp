// Costs are in cycles of one multiprocessor. They are estimates from the kernels' instruction and
// byte counts, and only have to rank layouts and keep a piece well under a second.
#include "cuda/plan.hpp"

#include <algorithm>
#include <optional>

namespace lmcts::gpu {
namespace {

// A piece would take this long if each multiprocessor did one multiply-add a cycle, which is about
// the slowest card's rate. Drawing a normal, and the latency of a step, count as so many of them.
constexpr double kPieceSeconds = 0.125, kNoiseWork = 40, kStepWork = 10'000;
// Pieces take no more chains than leaves them this many steps, and need about this much memory.
constexpr double kFewestPieceSteps = 16;
constexpr Index kPieceBytes = 256 << 20;

// Multiply-adds a cycle: of tiles, and of crews that read shared memory or L2.
constexpr double kTileRate = 90, kCachedRate = 16, kStreamedRate = 5;
constexpr double kLaunchCycles = 5'000, kExchangeCycles = 1'500;

constexpr Index kCrewMatrix = 32'768;  // A smaller V is done before an exchange would be.
constexpr Index kCrewRows = 256;       // Likewise for a block's rows of a narrow X.
// A V that needs more Lanczos rows than this is finished from the host.
constexpr Index kCrewLanczosRows = 512, kMostSpectra = 4096;
constexpr Index kTileSharedBytes = 32 << 10;
constexpr Index kPackedBytes = 1 << 30;  // Tiles copy X twice, so they leave a larger one to crews.
// A fused lane sums its rows one by one, so more than this many would cost precision.
constexpr Index kMostSplitRows = 4096, kFewestSplitRows = 32;

int narrow(Index value) { return static_cast<int>(value); }

int block_threads(int wanted, const Limits& limits) {
  return std::min(wanted, limits.block_threads / kWarp * kWarp);
}

double piece_work(const Limits& limits) {
  return kPieceSeconds * 1e3 * limits.kilohertz * limits.multiprocessors;
}

// Sets the pieces. One step of a chain takes `work`, and `unit` chains fill the GPU.
void cut_pieces(Plan& plan, Index chains, Index unit, double work, Index chain_bytes,
                const Limits& limits) {
  const double budget = piece_work(limits);
  const Index by_time = static_cast<Index>(budget / kFewestPieceSteps / work) / unit * unit;
  const Index by_memory = kPieceBytes / std::max<Index>(chain_bytes, 1);
  plan.chains = std::max<Index>(1, std::min({chains, std::max(by_time, unit), by_memory}));
  const double step_work = work * std::max(plan.chains, unit) + kStepWork * limits.multiprocessors;
  plan.steps = std::max<Index>(1, static_cast<Index>(budget / step_work));
}

Index largest_crew(Index chains, const Limits& limits) {
  return limits.cooperative ? std::max<Index>(1, limits.multiprocessors / chains) : 1;
}

// One step, which takes `work`, has to fit in a piece, even if few chains then run side by side.
Index smallest_crew(double work, const Limits& limits) {
  const double blocks = std::ceil(work / piece_work(limits) * limits.multiprocessors);
  return std::clamp<Index>(static_cast<Index>(blocks), 1, largest_crew(1, limits));
}

// `workspace` is in shared memory if it fits.
void place_workspace(CrewPlan& crew, Index item_bytes, const Limits& limits) {
  crew.workspace = round_up(crew.workspace, 4);  // Each block's is aligned, also in device memory.
  const Index bytes = crew.workspace * item_bytes;
  crew.shared_bytes = bytes <= limits.shared_bytes ? bytes : 0;
}

Plan crews_plan(const CrewPlan& crew, Index chains, double work, Index chain_bytes,
                Index item_bytes, const Limits& limits) {
  Plan plan = {};
  plan.layout = Layout::kCrews;
  plan.crew = crew;
  if (crew.shared_bytes == 0) chain_bytes += crew.size * crew.workspace * item_bytes;
  const Index unit = std::max(1, limits.multiprocessors / crew.size);
  // Crews of several blocks must all be resident.
  cut_pieces(plan, crew.size > 1 ? std::min(chains, unit) : chains, unit, work, chain_bytes,
             limits);
  return plan;
}

TilePlan tiles_of(Index rows, Index depth, Index chains, Index item_bytes, bool may_split,
                  const Limits& limits) {
  TilePlan tile = {};
  tile.rows = narrow(round_up(rows, kTileChains));
  tile.depth = narrow(round_up(depth, kTileChains));
  const int threads = block_threads(kTileThreads, limits);
  tile.row_tiles = narrow(ceil_div(tile.rows, threads));
  tile.quads = narrow(round_up(ceil_div(tile.rows / 4, tile.row_tiles), 2));
  tile.row_tiles = narrow(ceil_div(tile.rows / 4, tile.quads));

  const Index all_groups = ceil_div(chains, kTileChains), group_bytes = kTileChains * item_bytes;
  const Index room = std::min(kTileSharedBytes, limits.shared_bytes);
  Index groups =
      std::min<Index>({threads / tile.quads, all_groups, room / group_bytes / kTileChains});
  if (!may_split) {
    groups = std::min(groups, ceil_div(all_groups * tile.row_tiles, limits.multiprocessors));
  }
  tile.groups = narrow(groups);

  const Index blocks = ceil_div(all_groups, groups) * tile.row_tiles;
  const Index splits = may_split ? ceil_div(2 * limits.multiprocessors, blocks) : 1;
  tile.split_depth =
      narrow(round_up(std::max<Index>(ceil_div(tile.depth, splits), 64), kTileChains));
  tile.split_depth = std::min(tile.split_depth, tile.depth);
  tile.splits = narrow(ceil_div(tile.depth, tile.split_depth));
  tile.chunk = narrow(
      std::min<Index>(tile.split_depth, room / (groups * group_bytes) / kTileChains * kTileChains));
  tile.shared_bytes = tile.chunk * groups * group_bytes;
  return tile;
}

double cycles(const TilePlan& tile, Index chains, const Limits& limits) {
  const Launch launch = tile.launch(chains);
  // A lone warp is as slow as four, one for each of the multiprocessor's schedulers.
  const Index threads = std::max<Index>(
      4 * kWarp, ceil_div(launch.blocks, limits.multiprocessors) * round_up(launch.threads, kWarp));
  return static_cast<double>(threads) * tile.split_depth * 4 * kTileChains / kTileRate;
}

// For crews whose chains take `work` a step each.
double cycles(const CrewPlan& crew, Index chains, double work, bool cached, const Limits& limits) {
  const Index waves = ceil_div(chains * crew.size, limits.multiprocessors);
  return waves * work / crew.size / (cached ? kCachedRate : kStreamedRate) +
         (crew.size > 1 ? kExchangeCycles : 0);
}

double linear_work(Index dim) { return static_cast<double>(dim) * (dim + kNoiseWork); }

// A warp takes as long over a row of 1 column as over one of 32.
double glm_work(Index rows, Index dim) {
  return 2.0 * rows * round_up(dim, kWarp) + dim * kNoiseWork;
}

// Each block also gets `spare` numbers.
CrewPlan linear_crew(const LinearShape& shape, Index spare, const Limits& limits) {
  const Index dim = shape.dim;
  CrewPlan crew = {};
  const Index wanted = dim * dim < kCrewMatrix ? 1 : largest_crew(shape.chains, limits);
  const Index blocks = std::max(wanted, smallest_crew(linear_work(dim), limits));
  crew.share = narrow(round_up(ceil_div(dim, blocks), kBand));
  crew.size = narrow(ceil_div(dim, crew.share));  // So that every block has rows.

  const Index chunks = ceil_div(dim, kBandChunk);
  const Index warps = block_threads(kCrewThreads, limits) / kWarp;
  crew.segments = narrow(std::min(chunks, warps));
  crew.threads = kWarp * narrow(std::min(warps, crew.segments * Index{crew.share / kBand}));

  // θ, two steps' noise, and each segment's dot products.
  crew.workspace = dim + Index{2 + crew.segments} * crew.share + spare;
  const Index rows = std::min<Index>(crew.share, dim);
  if (round_up(crew.workspace + rows * dim, 4) * shape.item_bytes <= limits.shared_bytes) {
    crew.cached_rows = narrow(rows);
    crew.workspace += rows * dim;
  }
  place_workspace(crew, shape.item_bytes, limits);
  crew.mail_words = crew.size > 1 ? 2 * dim * shape.item_bytes / 4 : 0;
  return crew;
}

double cycles(const FusedPlan& fused, Index chains, const Limits& limits) {
  const Launch launch = fused.launch(chains);
  const Index warps = ceil_div(launch.blocks, limits.multiprocessors) * launch.threads / kWarp;
  // Four schedulers issue an instruction a cycle each, but a lone warp only every other cycle.
  const double instructions = 9 * fused.quads + 30, turns = std::max(2.0, warps / 4.0);
  return fused.split_rows * instructions * turns + (fused.splits > 1 ? 2 * kLaunchCycles : 0);
}

// Nothing if X is too wide, or so tall that a warp's chains could not take a step in a short piece.
std::optional<Plan> fused_plan(const GlmShape& shape, const Limits& limits) {
  const Index quads = ceil_div(shape.dim, 4), rows = shape.rows;
  Plan plan = {};
  plan.layout = Layout::kFused;
  FusedPlan& fused = plan.fused;
  for (fused.lanes = 1; quads > fused.lanes * fused_quads(shape.item_bytes);) fused.lanes *= 2;
  if (fused.lanes > kFusedLanes) return {};
  fused.quads = narrow(round_up(ceil_div(quads, fused.lanes), 2));

  // The slowest cards are far slower in float64 than in float32.
  const double work = glm_work(rows, shape.dim) / (shape.item_bytes == 4 ? 8 : 1);
  const Index unit = kWarp / fused.lanes;
  if (work * unit > 8 * piece_work(limits)) return {};
  const Index chain_bytes = ceil_div(rows, kMostSplitRows) * fused.pitch() * shape.item_bytes;
  cut_pieces(plan, shape.chains, unit, work, chain_bytes, limits);

  const Index warps = ceil_div(plan.chains, unit);
  const Index most_warps = block_threads(kFusedThreads, limits) / kWarp;
  fused.threads = kWarp * narrow(ceil_div(warps, ceil_div(warps, most_warps)));
  const Index row_bytes = (fused.pitch() + 3) * shape.item_bytes;
  const Index room = std::min<Index>(256 * fused.threads, limits.shared_bytes);
  const auto split_into = [&](Index splits) {
    FusedPlan split = fused;
    split.split_rows = narrow(std::min(ceil_div(rows, splits), kMostSplitRows));
    split.splits = narrow(ceil_div(rows, split.split_rows));
    split.staged_rows = narrow(std::min<Index>(split.split_rows, room / row_bytes));
    split.shared_bytes = split.staged_rows * row_bytes;
    return split;
  };
  // Whole, all steps take one launch. Split, the rows fill the GPU.
  const Index resident = limits.multiprocessors * std::min(16, limits.resident_threads / kWarp);
  const FusedPlan whole = split_into(1);
  const FusedPlan split =
      split_into(std::max<Index>(1, std::min(resident / warps, rows / kFewestSplitRows)));
  fused = cycles(split, plan.chains, limits) < cycles(whole, plan.chains, limits) ? split : whole;
  return plan;
}

}  // namespace

Plan plan_spectra(const LinearShape& shape, const Limits& limits) {
  // Two more vectors, and a double for each warp.
  const Index spare = 2 * shape.dim + kCrewThreads / kWarp * sizeof(double) / shape.item_bytes;
  const CrewPlan crew = linear_crew(shape, spare, limits);
  // Pieces as if each step were many, so that most leave room for kCrewLanczosRows.
  const double work = linear_work(shape.dim);
  Plan plan = crews_plan(crew, std::min(shape.chains, kMostSpectra),
                         work * kCrewLanczosRows / kFewestPieceSteps, 0, shape.item_bytes, limits);
  const Index steps = crews_plan(crew, plan.chains, work, 0, shape.item_bytes, limits).steps;
  plan.steps = std::min(steps, kCrewLanczosRows);
  return plan;
}

Plan plan_steps(const LinearShape& shape, const Limits& limits) {
  const Index dim = shape.dim;
  Plan plan = {};
  if (dim <= register_dim(shape.item_bytes)) {
    plan.layout = Layout::kRegisters;
    const Index unit = Index{limits.multiprocessors} * 4 * (kWarp / ceil_div(dim, 4));
    cut_pieces(plan, shape.chains, unit, linear_work(round_up(dim, 4)), 0, limits);
    return plan;
  }
  const Plan crews = crews_plan(linear_crew(shape, 0, limits), shape.chains, linear_work(dim), 0,
                                shape.item_bytes, limits);
  if (!shape.shared_matrix) return crews;

  plan.layout = Layout::kTiles;
  // θ before and after a step, and b.
  const Index chain_bytes = 3 * round_up(dim, kTileChains) * shape.item_bytes;
  const Index fill = ceil_div(limits.multiprocessors, ceil_div(dim, kTileThreads));
  cut_pieces(plan, shape.chains, std::max<Index>(4, fill) * kTileChains, linear_work(dim),
             chain_bytes, limits);
  plan.gradient = tiles_of(dim, dim, plan.chains, shape.item_bytes, false, limits);
  const double tiled = cycles(plan.gradient, plan.chains, limits) +
                       (plan.gradient.row_tiles > 1 ? kLaunchCycles : 0);
  const bool cached = crews.crew.cached_rows > 0;
  return tiled < cycles(crews.crew, plan.chains, linear_work(dim), cached, limits) ? plan : crews;
}

Plan plan_glm_crews(const GlmShape& shape, const Limits& limits) {
  const Index dim = shape.dim, rows = shape.batch_size ? shape.batch_size : shape.rows;
  const bool wide = dim > kNarrowDim;
  CrewPlan crew = {};
  const Index warps = block_threads(kCrewThreads, limits) / kWarp;
  const Index fewest_rows = wide ? warps * kWideRows : kCrewRows;
  const Index wanted = std::clamp<Index>(rows / fewest_rows, 1, largest_crew(shape.chains, limits));
  const double pass_work = glm_work(shape.variance_reduction ? shape.rows : rows, dim);
  crew.size = narrow(std::max(wanted, smallest_crew(pass_work, limits)));
  crew.share = narrow(round_up(ceil_div(dim, crew.size), 4));
  const Index block_rows = ceil_div(rows, crew.size);
  crew.threads =
      kWarp * narrow(wide ? warps : std::clamp<Index>(ceil_div(block_rows, 16), 1, warps));

  // θ, the gradient, an anchor and its gradient, two steps' noise, and what a pass needs.
  const Index pass = crew.threads / kWarp * (wide ? kWideRows : dim);
  crew.workspace = 4 * dim + 2 * Index{crew.share} + pass;
  if (!shape.batch_size && !wide) {
    // A quarter is left to L1, which holds the loads in flight. Tiles are at most 32 rows.
    const Index room = limits.shared_bytes * 3 / 4 / shape.item_bytes - crew.workspace;
    const Index fitting = std::max<Index>(0, room) / dim;
    crew.cached_rows = narrow(fitting >= block_rows ? block_rows : fitting / kWarp * kWarp);
    crew.workspace += crew.cached_rows * dim;
  }
  place_workspace(crew, shape.item_bytes, limits);
  crew.mail_words = crew.size > 1 ? (2 + crew.size) * dim * shape.item_bytes / 4 : 0;

  // An anchored step takes two dot products a row, and its share of a full pass.
  const double work = glm_work(shape.variance_reduction ? 3 * rows : rows, dim);
  const Index anchor_bytes = shape.variance_reduction ? dim * shape.item_bytes : 0;
  Plan plan = crews_plan(crew, shape.chains, work, anchor_bytes, shape.item_bytes, limits);
  if (shape.variance_reduction) {  // Each piece starts with a full pass.
    Plan passes = {};
    cut_pieces(passes, shape.chains, std::max(1, limits.multiprocessors / crew.size),
               glm_work(shape.rows, dim) / kFewestPieceSteps, 0, limits);
    plan.chains = std::min(plan.chains, passes.chains);
  }
  return plan;
}

Plan plan_steps(const GlmShape& shape, const Limits& limits) {
  const Index dim = shape.dim, rows = shape.rows;
  const Plan crews = plan_glm_crews(shape, limits);
  if (shape.batch_size || rows == 0) return crews;
  const auto by_crews = [&](Index chains) {
    return cycles(crews.crew, chains, glm_work(rows, dim), true, limits);
  };
  if (const std::optional<Plan> fused = fused_plan(shape, limits)) {
    const bool shares = fused->chains > 1;
    return shares && cycles(fused->fused, fused->chains, limits) < by_crews(fused->chains) ? *fused
                                                                                           : crews;
  }
  if (rows * dim * shape.item_bytes > kPackedBytes) return crews;

  Plan plan = {};
  plan.layout = Layout::kTiles;
  // Residuals, θ and the gradient.
  const Index chain_bytes = (rows + 2 * dim + 3 * kTileChains) * shape.item_bytes;
  cut_pieces(plan, shape.chains, 4 * kTileChains, glm_work(rows, dim), chain_bytes, limits);
  if (plan.chains < kTileChains) return crews;
  plan.predictor = tiles_of(rows, dim, plan.chains, shape.item_bytes, false, limits);
  plan.gradient = tiles_of(dim, rows, plan.chains, shape.item_bytes, true, limits);
  // Writing the residuals and reading them back takes about a cycle each.
  const double tiled = cycles(plan.predictor, plan.chains, limits) +
                       cycles(plan.gradient, plan.chains, limits) + 3 * kLaunchCycles +
                       static_cast<double>(rows) * plan.chains / limits.multiprocessors;
  return tiled < by_crews(plan.chains) ? plan : crews;
}

Launch plan_registers(Index chains, Index dim, const Limits& limits) {
  const int threads = block_threads(kRegisterThreads, limits);
  return {ceil_div(chains, threads / kWarp * (kWarp / ceil_div(dim, 4))), threads};
}

Launch plan_strided(Index count, const Limits& limits) {
  const int threads = block_threads(kPlainThreads, limits);
  const Index resident = Index{limits.multiprocessors} * (limits.resident_threads / threads);
  return {std::clamp<Index>(ceil_div(count, threads), 1, resident), threads};
}

Index plan_scoring(Index chains, Index arms, Index dim, const Limits& limits) {
  const double work = static_cast<double>(round_up(arms, kBand)) * round_up(dim, kWarp);
  return std::clamp<Index>(static_cast<Index>(piece_work(limits) / work), 1, chains);
}

Index plan_slices(Index items, Index most, const Limits& limits) {
  const Index warps = Index{limits.multiprocessors} * limits.resident_threads / kWarp;
  return std::clamp<Index>(warps / items, 1, most);
}

}  // namespace lmcts::gpu
