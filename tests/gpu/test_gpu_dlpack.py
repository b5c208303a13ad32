import gc
import sys

import numpy as np
import pytest

from gpu import gpu_libraries, gpu_pretence
from gpu.gpu_pretence import Array
from gpu.gpu_problems import assert_same_draw, f32, glm, linear
from lmcts_native import Draw, sample, sample_glm

GIVEN = {"steps": 2, "step_size": 0.1, "seed": 3}


def fetched(draw, get):
    arm = draw.arm if draw.arm is None or isinstance(draw.arm, int) else get(draw.arm)
    return Draw(get(draw.theta), arm, draw.steps, draw.step_size)


def test_results_are_of_the_inputs_library(library):
    arrays = linear(6, (3,))
    draw = sample(*map(library.put, arrays), steps=2, seed=3)
    assert all(isinstance(field, library.kind) for field in (draw.theta, draw.arm))
    found = fetched(draw, library.get)
    assert_same_draw(found, sample(*arrays, steps=2, seed=3), arrays[2])


def test_host_arrays_may_go_with_gpu_arrays(library):
    X, rewards, arms = glm(9, 3)
    draw = sample_glm(X, library.put(rewards > 0), arms.tolist(), **GIVEN)
    assert_same_draw(fetched(draw, library.get), sample_glm(X, rewards, arms, **GIVEN), arms)


def test_strided_arrays_work_and_no_input_is_written(library):
    V, b, arms = linear(5)
    wide = library.put(np.repeat(b, 2))
    draw = sample(
        library.put(V).T, wide[1::2], library.put(arms.T.copy()).T, start=wide[::2], **GIVEN
    )
    assert_same_draw(fetched(draw, library.get), sample(V, b, arms, start=b, **GIVEN), arms)
    np.testing.assert_array_equal(library.get(wide), np.repeat(b, 2))


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8", "u1", "?", "f2", "f8"])
def test_other_types_are_converted(gpu, dtype):
    library = gpu_libraries.named(gpu_libraries.NAMES[0])
    b = np.array([-128, -1, 0, 3, 127] if dtype[0] == "i" else [0, 6e-8, 0.5, 3, 200]).astype(dtype)
    options = {"steps": 1, "step_size": 1.0, "temperature": 0}
    theta = sample(np.eye(5, dtype=f32), library.put(b), **options).theta
    np.testing.assert_array_equal(library.get(theta), b.astype(f32))


def test_values_that_are_not_real_and_finite_are_refused(library):
    with pytest.raises(TypeError, match="b has DLPack type code 5 with 64 bits"):
        sample(np.eye(2), library.put(np.ones(2, np.complex64)))
    with pytest.raises(ValueError, match="b holds -inf"):
        sample(np.eye(2), library.put(np.array([1, -np.inf], np.float16)))


def test_a_result_outlives_its_draw_and_later_calls(library):
    V, b, _ = map(library.put, linear(4))
    theta = sample(V, b, **GIVEN).theta
    kept = library.get(theta).copy()
    gc.collect()
    sample(V, b, **GIVEN | {"seed": 4})
    np.testing.assert_array_equal(library.get(theta), kept)


def test_dense_arrays_are_used_in_place_on_the_legacy_stream(pretence):
    V, b, _ = linear(40)
    shared = Array(np.broadcast_to(Array.put(V).view, (3, 40, 40)))
    offset = Array(Array.put(np.r_[b, b]).view[40:], byte_offset=4 * 40)
    offset.labels["data"] = offset.view.ctypes.data - 4 * 40
    gpu_pretence.launches()
    with gpu_pretence.memory_for(gpu_pretence.memory_in_use() + V.nbytes // 2):
        draw = sample(shared, offset, **GIVEN)
    assert not any("Convert" in job for job in gpu_pretence.launches())
    assert shared.streams == offset.streams == [1]
    assert_same_draw(fetched(draw, Array.get), sample(V, b, chains=3, **GIVEN), None)


def test_bfloat16_and_negative_strides_are_read(pretence):
    b = f32([1.5, -2, 1024])
    halves = Array(Array.put((b.view("u4") >> 16).astype("u2")).view[::-1], code=4)
    theta = sample(np.eye(3), halves, steps=1, step_size=1.0, temperature=0).theta
    np.testing.assert_array_equal(theta.get(), b[::-1])


@pytest.mark.parametrize("kind", [Array, gpu_pretence.OldArray])
def test_borrowed_arrays_are_given_back_also_after_an_error(pretence, kind):
    V = kind.put(np.eye(2))
    view = V.view
    references = sys.getrefcount(view)
    sample(V, [1, 2], **GIVEN)
    for b in ([1, 2, 3], [1, np.nan], "text"):
        with pytest.raises((ValueError, TypeError)):
            sample(V, b, **GIVEN)
    gc.collect()
    assert sys.getrefcount(view) == references


def test_arrays_choose_the_gpu_and_the_threads_own_is_restored(pretence):
    V, b, _ = linear(3)
    assert sample(Array.put(V, 2), b, device="cuda", **GIVEN).theta.device == 2
    assert gpu_pretence.current_device() == 0
    with pytest.raises(ValueError, match="V is on cuda:2 and b is on cuda:0; expected the same"):
        sample(Array.put(V, 2), Array.put(b))
    with pytest.raises(ValueError, match="V is on cuda:0 and device is 'cuda:1'"):
        sample(Array.put(V), b, device="cuda:1")


def test_arrays_that_a_kernel_could_not_read_are_refused(pretence):
    view = Array.put(np.ones(3)).view[:2]
    with pytest.raises(ValueError, match="b is misaligned"):
        sample(np.eye(2), Array(view, byte_offset=2))
    with pytest.raises(BufferError, match="b says that it is on a GPU"):
        sample(np.eye(2), Array(view, device_type=gpu_pretence.CPU))
    with pytest.raises(TypeError, match="b cannot be shared"):
        sample(np.eye(2), Array(view.view(">f8")))


def test_a_tensor_that_requires_a_gradient_is_refused_before_its_export(pretence):
    b = Array.put(np.ones(2))
    b.requires_grad = True
    with pytest.raises(TypeError, match=r"b requires a gradient.*b\.detach\(\)"):
        sample(np.eye(2), b, **GIVEN)
    assert b.streams == []
    b.requires_grad = False
    assert sample(np.eye(2), b, **GIVEN).theta.get().shape == (2,)


def test_a_lazy_negation_is_resolved_before_the_export(pretence):
    b = Array.put(np.ones(2))
    b.resolve_neg = lambda: Array.put(-np.ones(2))
    theta = sample(np.eye(2), b, steps=1, step_size=1.0, temperature=0).theta
    np.testing.assert_array_equal(theta.get(), [-1, -1])


def test_a_view_that_torch_negates_lazily_keeps_its_sign(real_gpu):
    library = gpu_libraries.named("torch")
    b = library.put(np.array([1j, 2j])).conj().imag
    assert b.is_neg()
    theta = sample(np.eye(2), b, steps=1, step_size=1.0, temperature=0).theta
    np.testing.assert_array_equal(library.get(theta), [-1, -2])


def test_work_queued_on_torchs_current_stream_comes_first(real_gpu):
    library = gpu_libraries.named("torch")
    import torch

    V, b, _ = linear(8)
    late, ready = library.put(np.zeros_like(b)), library.put(b)
    V_on_gpu = library.put(V)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        late.copy_(ready)
        found = fetched(sample(V_on_gpu, late, **GIVEN), library.get)
    assert_same_draw(found, sample(V, b, **GIVEN), None)


def test_work_queued_on_cupys_current_stream_comes_first(real_gpu):
    cupy = pytest.importorskip("cupy")
    V, b, _ = linear(8)
    slow_copy = cupy.ElementwiseKernel(
        "T x", "T y", "for (long long t = clock64(); clock64() - t < 200000000;) {} y = x"
    )
    late, ready = cupy.zeros(8, f32), cupy.asarray(b)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True):
        slow_copy(ready, late)
        found = fetched(sample(V, late, **GIVEN), cupy.asnumpy)
    assert_same_draw(found, sample(V, b, **GIVEN), None)


def test_a_draw_on_the_gpu_can_be_continued_and_its_schedule_given_back(library):
    V, b, _ = linear(3, (2,), np.float32)
    arrays = library.put(V), library.put(b)
    first = sample(*arrays, seed=0)
    again = sample(*arrays, steps=first.steps, step_size=first.step_size, seed=0)
    np.testing.assert_array_equal(library.get(again.theta), library.get(first.theta))
    run = {"sampler": "underdamped", "steps": 2, "step_size": 0.02, "seed": 1}
    found = library.get(sample(*arrays, start=first, **run).theta)
    on_host = sample(V, b, seed=0, device="cuda")
    np.testing.assert_array_equal(found, sample(V, b, start=on_host, device="cuda", **run).theta)
