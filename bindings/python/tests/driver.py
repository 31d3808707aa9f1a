# SPDX-License-Identifier: MPL-2.0
"""A DLPack consumer and producer on the bare driver, so that the tests run on the simulator too."""

import ctypes
import itertools
import math
import threading
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_uint8, c_uint16, c_uint64, c_void_p, py_object

cuda = ctypes.CDLL("libcuda.so.1")
Deleter = ctypes.CFUNCTYPE(None, c_void_p)
TYPES = {"uint8": (1, 8), "uint16": (1, 16), "float16": (2, 16), "bfloat16": (4, 16), "float32": (2, 32)}

new_capsule = ctypes.PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", ctypes.pythonapi))
open_capsule = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
rename_capsule = ctypes.PYFUNCTYPE(c_int, py_object, c_char_p)(("PyCapsule_SetName", ctypes.pythonapi))
FRESH, USED = b"dltensor", b"used_dltensor"
VERSIONED, USED_VERSIONED = b"dltensor_versioned", b"used_dltensor_versioned"


class Managed(ctypes.Structure):
    _fields_ = (
        ("data", c_uint64),
        ("device", c_int * 2),
        ("ndim", c_int),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
        ("manager", c_void_p),
        ("deleter", Deleter),
    )


class Versioned(ctypes.Structure):
    _fields_ = (("version", c_int * 2), ("manager", c_void_p), ("deleter", Deleter), ("flags", c_uint64))
    _fields_ += Managed._fields_[:-2]


def call(name, *arguments):
    assert getattr(cuda, name)(*arguments) == 0, name


class Stream:
    def __init__(self):
        context, self.handle = c_void_p(), c_void_p()
        call("cuInit", 0)
        call("cuDevicePrimaryCtxRetain", byref(context), 0)
        call("cuCtxSetCurrent", context)
        call("cuStreamCreate", byref(self.handle), 1)

    def allocate(self, size):
        address = c_uint64()
        call("cuMemAlloc_v2", byref(address), c_size_t(size))
        return address.value

    def read(self, address, size):
        data = ctypes.create_string_buffer(size)
        call("cuMemcpyDtoHAsync_v2", data, c_uint64(address), c_size_t(size), self.handle)
        call("cuStreamSynchronize", self.handle)
        return data.raw


class Imported:
    """Does what `from_dlpack` does."""

    def __init__(self, source, stream, max_version=(1, 0), **options):
        assert source.__dlpack_device__() == (2, 0)
        capsule = source.__dlpack__(stream=stream.handle.value, max_version=max_version, **options)
        kind, fresh, used = (Versioned, VERSIONED, USED_VERSIONED) if max_version else (Managed, FRESH, USED)
        self.managed = managed = kind.from_address(open_capsule(capsule, fresh))
        rename_capsule(capsule, used)
        self.stream, self.address = stream, managed.data + managed.byte_offset
        self.shape, self.strides = tuple(managed.shape[: managed.ndim]), tuple(managed.strides[: managed.ndim])
        self.type = managed.code, managed.bits

    def queue_copy(self):
        """Queues a dense copy, and returns a function that waits for its bytes."""
        item = self.type[1] // 8
        outer = next(n for n in itertools.count() if self.strides[n:] == dense(self.shape[n:]))
        run, size = math.prod(self.shape[outer:]) * item, math.prod(self.shape) * item
        stream, copy = self.stream, self.stream.allocate(size)
        for count, index in enumerate(itertools.product(*map(range, self.shape[:outer]))):
            start = self.address + item * sum(i * stride for i, stride in zip(index, self.strides))
            call("cuMemcpyDtoDAsync_v2", c_uint64(copy + count * run), c_uint64(start), c_size_t(run), stream.handle)
        return lambda: stream.read(copy, size)

    def __del__(self):
        self.managed.deleter(ctypes.addressof(self.managed))


def dense(shape):
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


class Tensor:
    """Its bytes are still being written, on `stream`, when it is exported."""

    def __init__(self, stream, data, shape, dtype="uint8", strides=None, device=(2, 0)):
        self.stream, self.device, self.address, self.deleted = stream, device, stream.allocate(len(data)), 0
        call("cuMemcpyHtoDAsync_v2", c_uint64(self.address), data, c_size_t(len(data)), stream.handle)
        self.returned = threading.Event()
        numbers = c_int64 * len(shape)
        layout = numbers(*shape), numbers(*strides) if strides else None
        self.managed = Managed(self.address, device, len(shape), *TYPES[dtype], 1, *layout, 0, None)
        self.managed.deleter = Deleter(self.delete)
        # The deleter is Python code of this object's, and may be called after the test.
        ctypes.pythonapi.Py_IncRef(py_object(self))

    def delete(self, _):
        self.deleted += 1
        self.returned.set()

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, *, stream):
        event = c_void_p()
        call("cuEventCreate", byref(event), 2)
        call("cuEventRecord", event, self.stream.handle)
        call("cuStreamWaitEvent", c_void_p(stream), event, 0)
        return new_capsule(ctypes.addressof(self.managed), FRESH, None)


class VersionedTensor(Tensor):
    """A producer of DLPack 1.0 or later, whose tensor is read-only."""

    version = (1, 3)

    def __dlpack__(self, *, stream, max_version):
        assert max_version[0] == 1
        super().__dlpack__(stream=stream)
        fields = {name: getattr(self.managed, name) for name, _ in Managed._fields_}
        self.versioned = Versioned(version=self.version, flags=1, **fields)
        return new_capsule(ctypes.addressof(self.versioned), VERSIONED, None)
