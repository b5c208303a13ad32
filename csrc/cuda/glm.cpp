// `sample_glm`: screens the rows, settles the schedule, queues the steps, and judges the result.
#include "common/glm_underdamped.hpp"
#include "cuda/call.hpp"

namespace lmcts::gpu {
namespace {

// Each question is one pass over X and one round trip.
template <class T>
class DeviceLoss final : public GlmLoss<T> {
 public:
  DeviceLoss(const Call<T>& call, const Observations<T>& data)
      : call_(call),
        data_(data),
        crews_(
            call.crews(plan_glm_crews({1, data.dim, sizeof(T), data.rows, 0, false}, call.limits))),
        launch_(plan_strided(ceil_div(data.rows, kBand) * kWarp, call.limits)),
        sums_(call.device.template scratch<RowSums>(launch_.blocks)),
        longest_square_(call.device.template scratch<double>(1)),
        theta_(call.device.template scratch<T>(Index{3} * data.dim)),
        direction_(theta_ + data.dim),
        result_(direction_ + data.dim) {
    call.device.fill(theta_, 0, data.dim * sizeof(T));
    call.device.fill(longest_square_, 0, sizeof(double));
    launch_.shared_bytes = launch_.threads / kWarp * sizeof(double);
  }

  void move_to(const T* theta, T* gradient) override {
    call_.device.upload(theta_, theta, data_.dim);
    moved_ = true;
    probe(nullptr, gradient);
  }

  void curve(const T* direction, T* product) override {
    call_.device.upload(direction_, direction, data_.dim);
    probe(direction_, product);
  }

  RowCurvature row_curvature() override {
    queue_sums(nullptr);
    std::vector<RowSums> parts(launch_.blocks);
    call_.device.download(parts.data(), sums_, launch_.blocks);
    RowCurvature total = {.longest_square = call_.device.read(longest_square_)};
    misfit_ = 0;
    for (const RowSums& part : parts) {
      total.sum += part.curvature;
      total.sum_of_squares += part.squared_curvature;
      *misfit_ += part.misfit;
    }
    return total;
  }

  double misfit() override {
    if (!misfit_) row_curvature();
    return *misfit_;
  }

  // Each row's mean where it stands, in device memory.
  const T* means() {
    T* const means = call_.device.template scratch<T>(data_.rows);
    queue_sums(means);
    return means;
  }

 private:
  void queue_sums(T* means) {
    run(call_.device, launch_, GlmSums<T>{data_, theta_, moved_, sums_, longest_square_, means});
  }

  void probe(const T* direction, T* result) {
    Observations<T> data = data_;
    if (!moved_) data.offsets = nullptr;
    call_.by_crews(GlmProbe<T>{data, crews_, theta_, direction, result_}, 1);
    call_.device.download(result, result_, data_.dim);
    call_.poll();
  }

  const Call<T>& call_;
  const Observations<T> data_;
  const Crews<T> crews_;
  Launch launch_;
  RowSums* sums_;
  double* longest_square_;
  T *theta_, *direction_, *result_;
  bool moved_ = false;
  std::optional<double> misfit_;
};

template <class T>
void screen(const Call<T>& call, const GlmRequest<T>& request) {
  const FamilyFacts rules = facts(request.family);
  const Index rows = request.rows;
  const Findings found =
      call.screen({{"X", request.X, rows * call.dim},
                   {nullptr, request.rewards, rows, rules.lowest_reward, rules.highest_reward},
                   {nullptr, request.weights, request.weights ? rows : 0, 0},
                   {"offset", request.offset, request.offset ? rows : 0}});
  const Finding row = found[1] != kNothing ? found[1] : found[2];
  if (row == kNothing) return;
  const T weight = request.weights ? call.device.read(request.weights + row) : T{1};
  check_rows(request.family, call.fetch(request.rewards + row, 1).data(), &weight, 1);
}

template <class T>
GlmPrior fetch_prior(const Call<T>& call, const GlmRequest<T>& request) {
  const auto fetch = [&](const T* values) {
    return values ? call.fetch(values, call.dim) : std::vector<T>();
  };
  const std::vector<T> ridges = fetch(request.ridges), means = fetch(request.prior_mean);
  return {call.dim, request.ridge, request.ridges ? ridges.data() : nullptr,
          request.prior_mean ? means.data() : nullptr};
}

template <class T>
void walk_in_crews(const Call<T>& call, const GlmShape& shape, const GlmWalk<T>& glm,
                   const Plan& plan, Index steps) {
  const Index period = shape.variance_reduction ? ceil_div(shape.rows, shape.batch_size) : 0;
  GlmCrews<T> job = {glm, call.crews(plan), static_cast<int>(shape.batch_size),
                     static_cast<std::uint32_t>(period),
                     call.device.template scratch<T>(period ? plan.chains * call.dim : 0)};
  call.in_pieces(plan, steps, [&](const Piece& piece) {
    job.glm.walk.piece = piece;
    call.by_crews(job, piece.chains);
  });
}

template <class T, int kQuads = 2>
void queue_fused(Device& device, const FusedWalk<T>& job) {
  if constexpr (kQuads < fused_quads(sizeof(T))) {
    if (job.plan.quads > kQuads) return queue_fused<T, kQuads + 2>(device, job);
  }
  run(device, job.plan.launch(job.glm.walk.piece.chains), GlmFused<T, kQuads>{job});
}

template <class T>
void walk_fused(const Call<T>& call, const GlmWalk<T>& glm, const Plan& plan, Index steps) {
  const Index quads = ceil_div(call.dim, 4), splits = plan.fused.splits;
  FusedWalk<T> job = {
      glm, plan.fused,
      call.device.template scratch<T>(splits > 1 ? plan.chains * quads * splits * 4 : 0)};
  const auto queue = [&](const Piece& piece) {
    job.glm.walk.piece = piece;
    queue_fused(call.device, job);
    if (splits > 1) call.by_warps(FusedUpdate<T>{job}, piece.chains * quads);
  };
  call.in_pieces(plan, steps, [&](const Piece& piece) {
    splits > 1 ? step_by_step(piece, queue) : queue(piece);
  });
}

template <class T>
void walk_in_tiles(const Call<T>& call, const GlmWalk<T>& glm, const Plan& plan, Index steps) {
  const Observations<T>& data = glm.data;
  GlmTiles<T> job = {glm,
                     plan.predictor,
                     plan.gradient,
                     0,
                     call.packed(data.X, data.rows, false),
                     call.packed(data.X, data.rows, true),
                     call.padded(data.dim, plan.chains),
                     call.padded(data.rows, plan.chains),
                     call.padded(Index{plan.gradient.splits} * plan.gradient.rows, plan.chains)};
  call.in_pieces(plan, steps, [&](const Piece& piece) {
    if (piece.first_step == 0) {
      job.columns = round_up(piece.chains, kTileChains);
      call.pack(glm.walk.start, piece.first_chain, piece.chains, true, job.theta);
    }
    step_by_step(piece, [&](const Piece& step) {
      job.glm.walk.piece = step;
      run(call.device, job.predictor.launch(piece.chains), TileResiduals<T>{job});
      run(call.device, job.gradient.launch(piece.chains), TileGradient<T>{job});
      call.by_threads(TileUpdate<T>{job}, job.columns * job.gradient.rows / 4);
    });
    if (piece.end_step == steps) call.unpack(job.theta, piece);
  });
}

}  // namespace

template <class T>
Schedule sample_glm(Device& device, const GlmRequest<T>& request, const Poll& poll) {
  const Chains<T>& chains = request.chains;
  const Call<T> call(device, chains, poll);
  screen(call, request);
  const GlmPrior prior = fetch_prior(call, request);
  Observations<T> data = {
      request.X, request.rewards, request.weights, request.offset, static_cast<int>(request.rows),
      call.dim,  request.family};
  DeviceLoss<T> loss(call, data);
  GlmPlan<T> settled = plan_glm(request, prior, loss);
  if (settled.control_variates) data.rewards = loss.means();

  // The origin, the prior's precisions and its means, in one trip.
  std::vector<T> vectors = settled.origin;
  vectors.insert(vectors.end(), prior.ridge.begin(), prior.ridge.end());
  vectors.insert(vectors.end(), settled.prior_mean.begin(), settled.prior_mean.end());
  const T *const origin = call.store(vectors), *const ridge = origin + call.dim;
  const Batched<T> start =
      chains.start.data && settled.uses_start ? chains.start : Batched<T>{origin, 1, call.dim};
  const GlmShape shape = {chains.count, call.dim,           sizeof(T),
                          request.rows, settled.batch_size, request.variance_reduction};
  const Plan plan = plan_steps(shape, call.limits);
  for (;;) {
    // Each attempt has its own findings, and frees its own memory.
    Device again(device.index());
    const Call<T> attempt(again, chains, poll);
    const GlmWalk<T> glm = {attempt.walk(start, settled.schedule, settled.uses_start), data, ridge,
                            ridge + call.dim};
    if (plan.layout == Layout::kFused) {
      walk_fused(attempt, glm, plan, settled.schedule.steps);
    } else if (plan.layout == Layout::kTiles) {
      walk_in_tiles(attempt, glm, plan, settled.schedule.steps);
    } else {
      walk_in_crews(attempt, shape, glm, plan, settled.schedule.steps);
    }
    attempt.by_warps(JudgeDistances<T>{chains.theta, origin, start, chains.count, call.dim,
                                       settled.reach, attempt.finding(kLost)},
                     chains.count);
    const Findings found = attempt.finish();
    if (found[kLost] == kNothing) {
      attempt.accept_scores(found);
      return settled.schedule;
    }
    if (!retry_with_shorter_step(request, settled)) {
      refuse_glm_result(request, prior, loss, settled,
                        call.fetch(start.of(found[kLost]), call.dim).data());
    }
  }
}

template Schedule sample_glm(Device&, const GlmRequest<float>&, const Poll&);
template Schedule sample_glm(Device&, const GlmRequest<double>&, const Poll&);

}  // namespace lmcts::gpu
