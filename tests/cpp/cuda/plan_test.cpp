// The choice of layout and of launch sizes, for the limits of real cards.
#include "cuda/plan.hpp"

#include <random>
#include <string>

#include "check.hpp"

using namespace lmcts;
using namespace lmcts::gpu;
using test::check;

namespace {

constexpr Limits kH100 = {132, 1024, 2048, 227 << 10, 1'980'000, true};
constexpr Limits kT4 = {40, 1024, 1024, 64 << 10, 1'590'000, true};
constexpr Limits kMeagre = {1, 32, 32, 1 << 10, 500'000, false};

void the_benchmarks_get_their_layouts_and_one_launch() {
  const Plan one = plan_steps(LinearShape{1, 1024, 4, true}, kH100);
  check(one.layout == Layout::kCrews && one.crew.size == 128 && one.crew.cached_rows == 8,
        "one chain spreads V over the grid's shared memory");
  const Plan small = plan_steps(LinearShape{10'000, 20, 4, false}, kH100);
  check(small.layout == Layout::kRegisters && small.chains == 10'000,
        "small problems in registers");
  const Plan large = plan_steps(LinearShape{1, 16'384, 4, true}, kH100);
  check(large.layout == Layout::kCrews && large.crew.size == 128 && large.crew.cached_rows == 0 &&
            large.crew.shared_bytes > 0 && large.crew.threads == kCrewThreads,
        "a large V is streamed by the grid, with theta in shared memory");
  const Plan many = plan_steps(LinearShape{4096, 256, 4, true}, kH100);
  const Launch tiles = many.gradient.launch(many.chains);
  check(many.layout == Layout::kTiles && many.gradient.row_tiles == 1 && tiles.blocks == 128 &&
            tiles.threads == 256 && many.chains == 4096,
        "many chains on one V are one wave of tiles");
  const Plan rows = plan_steps(GlmShape{1, 64, 4, 1'000'000, 0, false}, kH100);
  check(rows.layout == Layout::kCrews && rows.crew.size == 132 && rows.crew.cached_rows > 0,
        "every multiprocessor takes rows of a large X");
  const Plan chains = plan_steps(GlmShape{64, 20, 4, 200'000, 0, false}, kH100);
  check(chains.layout == Layout::kFused && chains.chains == 64 && chains.fused.teams(64) == 1 &&
            chains.fused.splits > 4 * 132,
        "many chains read each row of X once, and the rows fill the GPU");
  for (const Plan& plan : {chains, one, small, large, many, rows})
    check(plan.steps >= 100, "one launch");
}

// These are the sizes of tests/gpu/test_gpu_full_size.py.
void the_full_size_tests_reach_every_layout() {
  for (const Index bytes : {4, 8}) {
    const auto linear = [&](Index chains, Index dim, bool shared) {
      return plan_steps(LinearShape{chains, dim, bytes, shared}, kH100);
    };
    const auto glm = [&](Index chains, Index dim, Index rows, Index batch_size) {
      return plan_steps(GlmShape{chains, dim, bytes, rows, batch_size, false}, kH100);
    };
    check(linear(10'001, 20, false).layout == Layout::kRegisters, "registers");
    check(linear(301, 70, false).crew.size == 1, "a block for each chain");
    check(linear(5, 515, false).crew.size > 1, "several crews of several blocks");
    check(linear(1, 1021, true).crew.cached_rows > 0, "V in shared memory");
    check(linear(1, 4099, true).crew.cached_rows == 0, "V streamed");
    check(linear(4093, 253, true).gradient.row_tiles == 1, "tiles with all steps in a launch");
    check(linear(9001, 50, true).gradient.groups > 4, "tiles of many chains");
    check(linear(515, 601, true).gradient.row_tiles > 1, "tiles with a launch for each step");
    check(linear(3001, 50, true).layout == Layout::kTiles &&
              linear(1001, 261, true).layout == Layout::kTiles &&
              glm(1001, 131, 1003, 0).layout == Layout::kTiles,
          "tiles for compute-sanitizer");
    check(glm(1, 64, 200'003, 0).crew.size == 132, "the whole grid on one X");
    check(glm(2, 300, 5003, 0).crew.size > 1, "wide rows");
    check(glm(1001, 150, 2003, 0).gradient.splits > 1, "tiles that split the rows");
    check(glm(1001, 50, 2003, 0).fused.lanes > 1 && glm(1001, 41, 1003, 0).fused.lanes > 1,
          "fused chains of several lanes");
    check(glm(63, 20, 200'003, 0).fused.splits > kWarp, "fused chains that split the rows");
    check(glm(4001, 11, 53, 0).fused.splits == 1, "fused chains with all steps in a launch");
    check(glm(301, 20, 5003, 50).crew.size == 1, "a block for each chain's minibatch");
    check(glm(1, 130, 9001, 2000).crew.size > 1, "a crew for one minibatch");
  }
}

void check_launch(const Launch& launch, int most_threads, const Limits& limits,
                  const std::string& shape) {
  check(launch.blocks >= 1 && launch.blocks < (Index{1} << 31), "a valid grid for " + shape);
  check(launch.threads >= 1 && launch.threads <= std::min(most_threads, limits.block_threads),
        "a valid block for " + shape);
  check(launch.shared_bytes <= limits.shared_bytes, "shared memory that exists for " + shape);
  check(!launch.cooperative || (limits.cooperative && launch.blocks <= limits.multiprocessors),
        "resident blocks for " + shape);
}

void check_tiles(const TilePlan& tile, Index chains, const Limits& limits,
                 const std::string& shape) {
  check_launch(tile.launch(chains), kTileThreads, limits, shape);
  check(Index{4} * tile.quads * tile.row_tiles >= tile.rows && tile.quads % 2 == 0 &&
            Index{tile.splits} * tile.split_depth >= tile.depth,
        "tiles that cover the product for " + shape);
  check(tile.chunk > 0 && tile.chunk % kTileChains == 0 && tile.split_depth % kTileChains == 0,
        "whole chunks for " + shape);
}

void check_plan(const Plan& plan, Index chains, Index dim, bool linear, const Limits& limits,
                const std::string& shape) {
  check(plan.chains >= 1 && plan.chains <= chains && plan.steps >= 1, "progress for " + shape);
  if (plan.layout == Layout::kRegisters) {
    const Launch launch = plan_registers(plan.chains, dim, limits);
    check_launch(launch, kRegisterThreads, limits, shape);
    check(launch.blocks * launch.threads >= plan.chains * ceil_div(dim, 4), "lanes for " + shape);
  } else if (plan.layout == Layout::kFused) {
    const FusedPlan& fused = plan.fused;
    check_launch(fused.launch(plan.chains), kFusedThreads, limits, shape);
    check(fused.threads % kWarp == 0 && fused.pitch() >= dim && fused.staged_rows >= 1,
          "a lane for each coordinate for " + shape);
  } else if (plan.layout == Layout::kTiles) {
    check_tiles(plan.gradient, plan.chains, limits, shape);
    if (!linear) check_tiles(plan.predictor, plan.chains, limits, shape);
  } else {
    const CrewPlan& crew = plan.crew;
    check_launch(crew.launch(plan.chains), kCrewThreads, limits, shape);
    check(crew.threads % kWarp == 0 && crew.share % 4 == 0 && Index{crew.share} * crew.size >= dim,
          "an owner for each coordinate for " + shape);
    check(!linear || (crew.size - 1) * crew.share < dim, "rows for each block for " + shape);
    check(crew.cached_rows == 0 || crew.shared_bytes > 0, "a cache in shared memory for " + shape);
  }
}

void every_shape_gets_launches_within_the_limits() {
  std::mt19937_64 random(0);
  const auto up_to = [&](double most) {
    return static_cast<Index>(std::pow(most + 1, std::uniform_real_distribution<>()(random)));
  };
  for (int trial = 0; trial < 20'000; ++trial) {
    const Index bytes = trial % 2 ? 4 : 8, dim = up_to(32'768), chains = up_to(2e9 / dim);
    const Index width = up_to(2e9 / chains), rows = up_to(2e9 / width) - 1;
    const Index batch_size = trial % 3 && rows > 1 ? up_to(rows - 1) : 0;
    const LinearShape linear = {chains, dim, bytes, trial % 3 > 0};
    const GlmShape glm = {chains, width, bytes, rows, batch_size, batch_size && trial % 3 == 1};
    std::string shape;
    for (const Index size : {chains, dim, bytes, width, rows, batch_size}) {
      shape += std::to_string(size) + " ";
    }
    for (const Limits& limits : {kH100, kT4, kMeagre}) {
      check_plan(plan_steps(linear, limits), chains, dim, true, limits, shape);
      check_plan(plan_spectra(linear, limits), chains, dim, true, limits, shape);
      const Plan plan = plan_steps(glm, limits);
      check_plan(plan, chains, width, false, limits, shape);
      check(plan.layout != Layout::kFused ||
                plan.fused.splits == ceil_div(rows, plan.fused.split_rows),
            "rows for each split for " + shape);
    }
  }
}

void a_piece_is_short_whatever_the_call() {
  // At 200 GB/s, which is less than any of these cards reads.
  const auto seconds = [](const Plan& plan, double bytes) {
    return plan.chains * plan.steps * bytes / 200e9;
  };
  check(seconds(plan_steps(LinearShape{1, 32'768, 8, true}, kT4), 8.0 * 32'768 * 32'768) < 0.5,
        "the largest V");
  check(seconds(plan_steps(LinearShape{1900, 1024, 4, false}, kT4), 4.0 * 1024 * 1024) < 0.5,
        "many large V's");
  check(seconds(plan_steps(GlmShape{1, 64, 8, 30'000'000, 0, false}, kT4), 8 * 64 * 30e6) < 0.5,
        "the largest X");
  check(
      seconds(plan_steps(GlmShape{1000, 128, 8, 15'000'000, 0, false}, kT4), 8 * 128 * 15e6) < 0.5,
      "many chains on the largest X");
  const Plan fused = plan_steps(GlmShape{1000, 64, 8, 30'000'000, 0, false}, kT4);
  check(fused.layout == Layout::kFused && fused.chains * fused.steps * 2 * 64 * 30e6 / 125e9 < 0.5,
        "many fused chains on it, at the T4's 125 billion multiply-adds a second in float64");
  check(seconds(plan_steps(LinearShape{1000, 32'768, 8, true}, kT4), 8.0 * 32'768 * 1024) < 0.5,
        "many chains on the largest V, which 32 of them read together");
}

}  // namespace

int main() {
  the_benchmarks_get_their_layouts_and_one_launch();
  the_full_size_tests_reach_every_layout();
  every_shape_gets_launches_within_the_limits();
  a_piece_is_short_whatever_the_call();
}
