// `sample`: screens each V, settles the schedule, queues the steps, and judges the result.
#include "cuda/call.hpp"

namespace lmcts::gpu {
namespace {

// A warp screens at least this many of V's entries.
constexpr Index kSliceEntries = 4096;

template <class T>
class LinearCall {
 public:
  LinearCall(Device& device, const LinearRequest<T>& request, const Poll& poll)
      : call_(device, request.chains, poll),
        device_(device),
        request_(request),
        chains_(request.chains),
        V_(request.V),
        dim_(call_.dim),
        schedules_(V_.count) {}

  Index sample() {
    const bool proven = screen();
    const Plan plan = plan_steps(shape(chains_.count), call_.limits);
    if (!chains_.underdamped() && chains_.steps && chains_.step_size &&
        (proven || queue_test_of_stability(plan))) {
      steps_ = *chains_.steps;
      std::ranges::fill(schedules_, given_schedule(chains_));
    } else {
      settle_schedule();
    }
    if (plan.layout == Layout::kTiles) {
      walk_in_tiles(plan);
    } else {
      walk_apart(plan);
    }
    judge();
    for (Index i = 0; i < V_.count; ++i) request_.step_sizes[i] = schedules_[i].step_size;
    return steps_;
  }

 private:
  using Outcome = typename PlanMatrices<T>::Outcome;
  using Multiply = std::function<void(const T*, T*)>;

  LinearShape shape(Index chains) const { return {chains, dim_, sizeof(T), V_.count == 1}; }

  // Returns whether a step size was given that the cheap bounds prove stable for every V.
  bool screen() {
    const Index slices = plan_slices(V_.count, ceil_div(V_.item_size, kSliceEntries), call_.limits);
    const ScreenMatrices<T> job = {
        V_, dim_, static_cast<int>(slices),
        device_.scratch<MatrixSums>(chains_.step_size ? V_.count * slices : 0),
        call_.finding(kMatrixRefused)};
    call_.by_warps(job, V_.count * slices);
    if (chains_.step_size) {
      bounds_ = device_.scratch<double>(V_.count);
      call_.by_warps(
          BoundMatrices<T>{job, *chains_.step_size, bounds_, call_.finding(kStepUnproven)},
          V_.count);
    }
    const Findings found = call_.screen({call_.values_of("b", request_.b)});
    if (found[kMatrixRefused] != kNothing) {
      check_matrix(call_.fetch(V_.item(found[kMatrixRefused]), V_.item_size).data(), dim_);
    }
    return bounds_ && found[kStepUnproven] == kNothing;
  }

  // For the first V's, as many as `plan` has crews.
  PlanMatrices<T> planning_job(const Plan& plan) const {
    return {.V = V_.data,
            .dim = dim_,
            .given = given_schedule(chains_),
            .step_sizes = nullptr,
            .temperature = chains_.temperature,
            .underdamped = chains_.underdamped(),
            .continues = chains_.continues,
            .bounds = bounds_,
            .longest_b = nullptr,
            .longest_start = nullptr,
            .b = chains_.underdamped() && request_.b_follows_V() ? request_.b : Batched<T>{},
            .all_V = V_,
            .first = 0,
            .crews = call_.crews(plan),
            .capacity = static_cast<int>(plan.steps),
            .rows = device_.scratch<LanczosRow>(plan.chains * plan.crew.size * plan.steps),
            .outcomes = device_.scratch<Outcome>(plan.chains),
            .doubted = call_.finding(kStepDoubted)};
  }

  // Steps that take one piece need not wait for the test of a given step size: `judge` reads its
  // verdict with the other findings. Returns whether the call is that short.
  bool queue_test_of_stability(const Plan& steps) {
    const Plan plan = plan_spectra(shape(V_.count), call_.limits);
    if (steps.chains < chains_.count || steps.steps < *chains_.steps || plan.chains < V_.count) {
      return false;
    }
    call_.by_crews(planning_job(plan), V_.count);
    return verdict_due_ = true;
  }

  // For each V, on the device.
  const double* longest(const Batched<T>& vectors) {
    double* lengths = device_.scratch<double>(V_.count);
    device_.fill(lengths, 0, V_.count * sizeof(double));
    call_.by_warps(LongestVectors<T>{V_, vectors, chains_.count, lengths}, chains_.count);
    return lengths;
  }

  // A search takes one launch here, and the check of kept bounds would take a round trip for each
  // product. So a continued chain's bounds are found anew.
  void settle_schedule() {
    const bool underdamped = chains_.underdamped();
    const double* const longest_b = underdamped || !chains_.steps ? longest(request_.b) : nullptr;
    const double* const longest_start =
        underdamped && chains_.continues ? longest(chains_.start) : nullptr;
    const double* const step_sizes =
        request_.has_step_sizes
            ? call_.store(std::vector(request_.step_sizes, request_.step_sizes + V_.count))
            : nullptr;
    const Plan plan = plan_spectra(shape(V_.count), call_.limits);
    PlanMatrices<T> job = planning_job(plan);
    std::vector<Outcome> outcomes(plan.chains);
    for (Index first = 0; first < V_.count; first += plan.chains) {
      const Index count = std::min(plan.chains, V_.count - first);
      const auto from_first = [&](const double* each) { return each ? each + first : nullptr; };
      job.V = V_.item(first);
      job.first = first;
      job.step_sizes = from_first(step_sizes);
      job.bounds = from_first(bounds_);
      job.longest_b = from_first(longest_b);
      job.longest_start = from_first(longest_start);
      call_.by_crews(job, count);
      device_.download(outcomes.data(), job.outcomes, count);
      call_.poll();
      for (Index i = 0; i < count; ++i) {
        const Schedule given = given_schedule(request_, first + i);
        if (!outcomes[i].finished) {
          const auto read = [&](const double* each) { return each ? device_.read(each + i) : 0; };
          Distance distance = {read(job.longest_b), read(job.longest_start)};
          if (job.b.data) {
            const std::vector<T> b = call_.fetch(job.b.of(V_.chain_of(first + i, 0)), dim_);
            Lanczos<T, Multiply> rows(dim_, product_from_host(first + i), kMostRows, b.data());
            solve_in_part(rows, distance);
          }
          auto spectrum = spectrum_from_host(first + i);
          outcomes[i].plan = job.plan(given, spectrum, kInfinity, distance);
        }
        schedules_[first + i] = accept<T>(outcomes[i].plan, given);
        steps_ = std::max(steps_, schedules_[first + i].steps);
      }
    }
  }

  // Each product is a round trip, so there can be any number, with polls in between.
  Multiply product_from_host(Index item) {
    if (!vectors_) vectors_ = device_.scratch<T>(2 * dim_);
    const Products<T> job = {{V_.item(item), 1, V_.item_size}, dim_, vectors_, vectors_ + dim_};
    return [this, job](const T* vector, T* product) {
      device_.upload(vectors_, vector, dim_);
      call_.by_warps(job, ceil_div(dim_, kBand));
      device_.download(product, job.products, dim_);
      call_.poll();
    };
  }

  Spectrum<Lanczos<T, Multiply>> spectrum_from_host(Index item) {
    return spectrum_of<T>(dim_, product_from_host(item),
                          chains_.underdamped() ? kMostRows : kMostLangevinRows);
  }

  template <int kQuads = 1>
  void queue_in_registers(const LinearWalk<T>& linear) {
    if constexpr (4 * kQuads < register_dim(sizeof(T))) {
      if (dim_ > 4 * kQuads) return queue_in_registers<kQuads + 1>(linear);
    }
    run(device_, plan_registers(linear.walk.piece.chains, dim_, call_.limits),
        LinearRegisters<T, kQuads>{linear});
  }

  // The layouts in which each chain reads V for itself.
  void walk_apart(const Plan& plan) {
    LinearWalk<T> linear = {call_.walk(chains_.start, schedules_[0]), V_, request_.b, {}};
    if ((!chains_.step_size || chains_.underdamped()) && V_.count > 1) {
      std::vector<Update<T>> updates(V_.count);
      for (Index i = 0; i < V_.count; ++i) {
        updates[i] = Update<T>::of(schedules_[i], chains_.temperature);
      }
      linear.updates = call_.store(updates);
    }
    const Crews<T> crews = plan.layout == Layout::kCrews ? call_.crews(plan) : Crews<T>{};
    call_.in_pieces(plan, steps_, [&](const Piece& piece) {
      linear.walk.piece = piece;
      if (plan.layout == Layout::kRegisters) return queue_in_registers(linear);
      call_.by_crews(LinearCrews<T>{linear, crews}, piece.chains);
    });
  }

  void walk_in_tiles(const Plan& plan) {
    T* b = call_.padded(dim_, plan.chains);
    LinearTiles<T> job = {call_.walk({}, schedules_[0]),
                          plan.gradient,
                          0,
                          call_.packed(V_.data, dim_, true),
                          b,
                          {call_.padded(dim_, plan.chains), call_.padded(dim_, plan.chains)}};
    const auto queue = [&](const Piece& piece) {
      job.walk.piece = piece;
      run(device_, job.plan.launch(piece.chains), job);
    };
    call_.in_pieces(plan, steps_, [&](const Piece& piece) {
      if (piece.first_step == 0) {
        job.columns = round_up(piece.chains, kTileChains);
        call_.pack(request_.b, piece.first_chain, piece.chains, true, b);
        call_.pack(chains_.start, piece.first_chain, piece.chains, true, job.theta[0]);
        device_.fill(job.theta[1], 0, job.plan.rows * job.columns * sizeof(T));
      }
      if (job.plan.row_tiles == 1) {
        queue(piece);
      } else {
        step_by_step(piece, queue);
      }
      if (piece.end_step == steps_) call_.unpack(job.theta[steps_ % 2], piece);
    });
  }

  void judge() {
    call_.queue_screen({{nullptr, chains_.theta, chains_.count * dim_}}, call_.finding(kLost));
    const Products<T> products = {V_, dim_, chains_.theta, device_.scratch<T>(V_.count * dim_)};
    call_.by_warps(products, V_.count * ceil_div(dim_, kBand));
    call_.by_warps(JudgeForms<T>{products, call_.finding(kIndefinite)}, V_.count);
    const Findings found = call_.finish();
    if (verdict_due_ && found[kStepDoubted] != kNothing) settle_schedule();
    if (found[kLost] != kNothing) {
      auto spectrum = spectrum_from_host(V_.item_of(found[kLost] / dim_));
      refuse_linear_result<T>(spectrum);
    }
    if (found[kIndefinite] != kNothing) refuse_indefinite();
    call_.accept_scores(found);
  }

  const Call<T> call_;
  Device& device_;
  const LinearRequest<T>& request_;
  const Chains<T>& chains_;
  const Batched<T>& V_;
  const int dim_;
  std::vector<Schedule> schedules_;  // One for each V.
  Index steps_ = 0;
  bool verdict_due_ = false;
  double* bounds_ = nullptr;
  T* vectors_ = nullptr;
};

}  // namespace

template <class T>
Index sample(Device& device, const LinearRequest<T>& request, const Poll& poll) {
  return LinearCall<T>(device, request, poll).sample();
}

template Index sample(Device&, const LinearRequest<float>&, const Poll&);
template Index sample(Device&, const LinearRequest<double>&, const Poll&);

}  // namespace lmcts::gpu
