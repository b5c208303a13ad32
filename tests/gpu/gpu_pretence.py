"""The pretend GPUs of the kernels built for host threads, and an array library for them.

LMCTS_TEST_MODULE may name a build of lmcts_native._cuda to test in place of the installed one.

cuda:0 has 3 multiprocessors and blocks of 64 threads. cuda:1 has next to no shared memory and cuts
every call into pieces. cuda:2 has blocks of the full size.
"""

import ctypes
import gc
import importlib.util
import os
import sys
import weakref
from contextlib import contextmanager
from ctypes import c_char_p, c_long, c_size_t, c_void_p
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from lmcts_native import sample

CPU, CUDA = 1, 2
UP, DOWN = 1, 2
NO_MEMORY, UNKNOWN = 2, 999  # Values of cudaError_t.


def _load(path):
    spec = importlib.util.spec_from_file_location("lmcts_native._cuda", path)
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])
    runtime = ctypes.CDLL(str(path))
    if not hasattr(runtime, "host_launches"):
        return None
    runtime.cudaMalloc.argtypes = c_void_p, c_size_t
    runtime.cudaMemcpy.argtypes = c_void_p, c_void_p, c_size_t, ctypes.c_int
    runtime.host_limit_memory.argtypes = (c_size_t,)
    runtime.host_fail_after.argtypes = (c_long,)
    runtime.host_fail_after.restype = c_long
    runtime.host_memory_used.restype = c_size_t
    runtime.host_launches.restype = c_char_p
    runtime.cudaSetDevice(0)
    return runtime


_MODULE = os.environ.get("LMCTS_TEST_MODULE")
RUNTIME = _load(Path(_MODULE).resolve()) if _MODULE else None


def launches():
    """The jobs launched since the last time."""
    return RUNTIME.host_launches().decode().splitlines()


def current_device():
    index = ctypes.c_int()
    assert RUNTIME.cudaGetDevice(ctypes.byref(index)) == 0
    return index.value


@contextmanager
def on(device):
    before = current_device()
    RUNTIME.cudaSetDevice(device)
    try:
        yield
    finally:
        RUNTIME.cudaSetDevice(before)


@contextmanager
def memory_for(size):
    """Give the pretend GPUs this many bytes in all."""
    RUNTIME.host_limit_memory(size)
    try:
        yield
    finally:
        RUNTIME.host_limit_memory(sys.maxsize)


@contextmanager
def failing_after(calls, error=UNKNOWN):
    """Let this many calls of the runtime through, and fail the next with `error`."""
    RUNTIME.host_fail_with(error)
    RUNTIME.host_fail_after(calls)
    try:
        yield
    finally:
        RUNTIME.host_fail_after(-1)
        RUNTIME.host_fail_with(UNKNOWN)


def memory_in_use(device=0):
    """The bytes that remain once a shortage has freed the results that earlier tests dropped."""
    gc.collect()
    with memory_for(0), pytest.raises(MemoryError):
        sample([[1]], [1], device=f"cuda:{device}")
    return RUNTIME.host_memory_used()


class Header(ctypes.Structure):
    """The start of a DLTensor."""

    _fields_ = (
        ("data", c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", c_void_p),
        ("strides", c_void_p),
        ("byte_offset", ctypes.c_uint64),
    )


def relabel(capsule, **fields):
    """Change fields of the tensor in an unused capsule."""
    name = repr(capsule).split('"')[1].encode()
    pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    header = Header.from_address(pointer(capsule, name) + (32 if b"versioned" in name else 0))
    for field, value in fields.items():
        setattr(header, field, value)
    return capsule


class Array:
    """A NumPy view of a pretend GPU's memory. NumPy makes and reads the capsules, so that the other
    end of each exchange is not our own code."""

    def __init__(self, view, device=0, **labels):
        self.view, self.device, self.labels, self.streams = view, device, labels, []

    @classmethod
    def put(cls, array, device=0):
        array, address = np.ascontiguousarray(array), c_void_p()
        with on(device):
            assert RUNTIME.cudaMalloc(ctypes.byref(address), max(array.nbytes, 1)) == 0
            assert RUNTIME.cudaMemcpy(address, array.ctypes.data, array.nbytes, UP) == 0
        memory = (ctypes.c_char * array.nbytes).from_address(address.value)
        weakref.finalize(memory, RUNTIME.cudaFree, address)
        return cls(np.frombuffer(memory, array.dtype).reshape(array.shape), device)

    def get(self):
        assert self.view.flags.c_contiguous
        array = np.empty(self.view.shape, self.view.dtype)
        with on(self.device):
            copied = RUNTIME.cudaMemcpy(
                array.ctypes.data, self.view.ctypes.data, array.nbytes, DOWN
            )
        assert copied == 0
        return array

    def __getitem__(self, index):
        return type(self)(self.view[index], self.device)

    @property
    def T(self):
        return type(self)(self.view.T, self.device)

    def __dlpack_device__(self):
        return CUDA, self.device

    def __dlpack__(self, *, stream=None, max_version=None):
        self.streams.append(stream)
        capsule = self.view.__dlpack__(max_version=max_version)
        return relabel(capsule, **{"device_type": CUDA, "device_id": self.device} | self.labels)

    def __array_namespace__(self):
        return SimpleNamespace(from_dlpack=self._adopt)

    @classmethod
    def _ask(cls, result):
        return result.__dlpack__(stream=1, max_version=(1, 0))

    @classmethod
    def _adopt(cls, result):
        kind, device = result.__dlpack_device__()
        assert kind == CUDA
        capsule = relabel(cls._ask(result), device_type=CPU, device_id=0)
        owner = np.from_dlpack(SimpleNamespace(__dlpack__=lambda **_: capsule))
        # NumPy takes an unversioned capsule as read-only, and would not lend that out again.
        memory = (ctypes.c_char * owner.nbytes).from_address(owner.ctypes.data)
        memory.owner = owner
        return cls(np.frombuffer(memory, owner.dtype).reshape(owner.shape), device)


class OldArray(Array):
    """Of a library from before DLPack 1.0."""

    def __dlpack__(self, stream=None):
        return super().__dlpack__(stream=stream)

    @classmethod
    def _ask(cls, result):
        return result.__dlpack__(stream=1)
