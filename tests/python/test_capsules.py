"""The array API's DLPack protocol, seen from a producer's and a consumer's side."""

import ctypes

import plait
import pytest

READ_ONLY, COPIED = 1, 2


class Header(ctypes.Structure):
    """The start of a DLManagedTensorVersioned."""

    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager_ctx", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
    )


def header(capsule):
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    get_pointer = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))
    return Header.from_address(get_pointer(capsule, b"dltensor_versioned"))


@pytest.mark.parametrize(
    ("version", "name"),
    [
        (None, "dltensor"),
        ((0, 8), "dltensor"),
        ((1, 0), "dltensor_versioned"),
        ((2, 0), "dltensor_versioned"),
    ],
)
def test_a_capsule_is_consumed_once_and_freed_either_way(version, name):
    arena = plait.Arena(256)
    unused = plait.ones(2, allocator=arena).__dlpack__(max_version=version)
    assert f'"{name}"' in repr(unused) and arena.used() > 0
    del unused
    assert arena.used() == 0

    capsule = plait.ones(2, allocator=arena).__dlpack__(max_version=version)
    x = plait.from_dlpack(capsule)
    assert f'"used_{name}"' in repr(capsule)
    with pytest.raises(plait.Error, match="has been used"):
        plait.from_dlpack(capsule)
    del capsule
    assert x.tolist() == [1, 1] and arena.used() > 0
    del x
    assert arena.used() == 0


def test_flags_say_read_only_and_copied():
    x = plait.ones(2).as_read_only()
    shared, copied = (x.__dlpack__(max_version=(1, 0), copy=copy) for copy in (False, True))
    assert (header(shared).flags, header(copied).flags) == (READ_ONLY, COPIED)
    assert plait.from_dlpack(copied).data_ptr() != x.data_ptr()
    assert plait.from_dlpack(x, copy=True).data_ptr() != x.data_ptr()
    assert plait.from_dlpack(x, device="cpu", copy=False).data_ptr() == x.data_ptr()


def test_a_later_major_version_is_refused_and_freed():
    arena = plait.Arena(256)
    capsule = plait.ones(2, allocator=arena).__dlpack__(max_version=(1, 0))
    header(capsule).major = 2
    with pytest.raises(BufferError, match="DLPack 2"):
        plait.from_dlpack(capsule)
    assert arena.used() == 0


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "read-only"),
        ({"stream": 1}, "no streams"),
        ({"dl_device": (10, 0)}, "neither the CPU nor"),
        ({"dl_device": (2, 0), "copy": False}, "copy=False"),
        ({"dl_device": (2, 0), "stream": 0}, "pass 1"),
    ],
)
def test_what_cannot_be_exported_is_a_buffer_error(keywords, message):
    with pytest.raises(BufferError, match=message) as caught:
        plait.ones(2).as_read_only().__dlpack__(**keywords)
    assert isinstance(caught.value, plait.Error)


class OldProducer:
    """From before DLPack 1.0. It claims a device, and notes the stream that it is given."""

    def __init__(self, device_type):
        self.device_type = device_type
        self.streams = []

    def __dlpack_device__(self):
        return self.device_type, 0

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        return plait.arange(2).__dlpack__()


@pytest.mark.parametrize(("device_type", "stream"), [(1, None), (2, 1), (3, None), (13, 1)])
def test_only_a_producer_on_a_gpu_is_given_the_stream(device_type, stream):
    producer = OldProducer(device_type)
    assert plait.from_dlpack(producer).tolist() == [0, 1]
    assert producer.streams == [stream]


class Elsewhere:
    """On a device that plait lacks. It exports only a copy on the CPU, and notes each request."""

    def __init__(self):
        self.requests = []

    def __dlpack_device__(self):
        return 10, 0

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        self.requests.append((stream, dl_device, copy))
        if dl_device != (1, 0) or copy is False:
            raise BufferError("it is on another device")
        self.exported = plait.arange(2)
        return self.exported.__dlpack__(max_version=max_version)


@pytest.mark.parametrize("copy", [None, True])
def test_a_producer_on_another_device_is_asked_for_one_copy_on_the_cpu(copy):
    producer = Elsewhere()
    x = plait.from_dlpack(producer, device="cpu", copy=copy)
    assert x.tolist() == [0, 1] and x.data_ptr() == producer.exported.data_ptr()
    assert producer.requests[-1] == (None, (1, 0), True)


@pytest.mark.parametrize(
    ("keywords", "copy"), [({}, None), ({"device": "cpu", "copy": False}, False)]
)
def test_a_producer_is_not_asked_for_a_copy_that_nobody_wants(keywords, copy):
    producer = Elsewhere()
    with pytest.raises(BufferError, match="another device"):
        plait.from_dlpack(producer, **keywords)
    assert producer.requests == [(None, None, copy)]
