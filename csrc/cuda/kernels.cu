// The one file that nvcc compiles: a kernel for each job.
#include "cuda/kernels/arms.cuh"
#include "cuda/kernels/checks.cuh"
#include "cuda/kernels/copies.cuh"
#include "cuda/kernels/fused.cuh"
#include "cuda/kernels/glm.cuh"
#include "cuda/kernels/linear.cuh"
#include "cuda/kernels/spectra.cuh"

namespace lmcts::gpu {

template <class Job>
__global__ void __launch_bounds__(Job::Size::kThreads, Job::Size::kBlocks)
    kernel(const __grid_constant__ Job job) {
  perform(job);
}

template <class Job>
void run(Device& device, const Launch& launch, const Job& job) {
  device.launch(kernel<Job>, launch, job);
}

#define LMCTS_JOB(...) template void run(Device&, const Launch&, const __VA_ARGS__&)
#define LMCTS_JOB_IN_BOTH_TYPES(Job) \
  LMCTS_JOB(Job<float>);             \
  LMCTS_JOB(Job<double>)

LMCTS_JOB(LinearRegisters<float, 1>);
LMCTS_JOB(LinearRegisters<float, 2>);
LMCTS_JOB(LinearRegisters<float, 3>);
LMCTS_JOB(LinearRegisters<float, 4>);
LMCTS_JOB(LinearRegisters<float, 5>);
LMCTS_JOB(LinearRegisters<float, 6>);
LMCTS_JOB(LinearRegisters<float, 7>);
LMCTS_JOB(LinearRegisters<float, 8>);
LMCTS_JOB(LinearRegisters<double, 1>);
LMCTS_JOB(LinearRegisters<double, 2>);
LMCTS_JOB(LinearRegisters<double, 3>);
LMCTS_JOB(LinearRegisters<double, 4>);
LMCTS_JOB(LinearRegisters<double, 5>);
LMCTS_JOB(GlmFused<float, 2>);
LMCTS_JOB(GlmFused<float, 4>);
LMCTS_JOB(GlmFused<float, 6>);
LMCTS_JOB(GlmFused<float, 8>);
LMCTS_JOB(GlmFused<double, 2>);
LMCTS_JOB(GlmFused<double, 4>);
LMCTS_JOB_IN_BOTH_TYPES(FusedUpdate);
LMCTS_JOB_IN_BOTH_TYPES(LinearCrews);
LMCTS_JOB_IN_BOTH_TYPES(LinearTiles);
LMCTS_JOB_IN_BOTH_TYPES(GlmCrews);
LMCTS_JOB_IN_BOTH_TYPES(TileResiduals);
LMCTS_JOB_IN_BOTH_TYPES(TileGradient);
LMCTS_JOB_IN_BOTH_TYPES(TileUpdate);
LMCTS_JOB_IN_BOTH_TYPES(PlanMatrices);
LMCTS_JOB_IN_BOTH_TYPES(LongestVectors);
LMCTS_JOB_IN_BOTH_TYPES(Products);
LMCTS_JOB_IN_BOTH_TYPES(GlmProbe);
LMCTS_JOB_IN_BOTH_TYPES(GlmSums);
LMCTS_JOB_IN_BOTH_TYPES(ScreenValues);
LMCTS_JOB_IN_BOTH_TYPES(ScreenMatrices);
LMCTS_JOB_IN_BOTH_TYPES(BoundMatrices);
LMCTS_JOB_IN_BOTH_TYPES(JudgeForms);
LMCTS_JOB_IN_BOTH_TYPES(JudgeDistances);
LMCTS_JOB_IN_BOTH_TYPES(ScoreArms);
LMCTS_JOB_IN_BOTH_TYPES(PickArms);
LMCTS_JOB_IN_BOTH_TYPES(Pack);
LMCTS_JOB_IN_BOTH_TYPES(Unpack);
LMCTS_JOB_IN_BOTH_TYPES(Convert);

}  // namespace lmcts::gpu
