"""Tensors, weights and other values in pickles."""

import gc
import multiprocessing
import pickle
import random
import weakref

import plait
import pytest

PROTOCOLS = range(pickle.HIGHEST_PROTOCOL + 1)


def grid():
    return plait.arange(24, dtype="int32").view(2, 3, 4)


def apart(value):
    buffers = []
    return pickle.dumps(value, 5, buffer_callback=buffers.append), buffers


def twins(value):
    data, buffers = apart(value)
    yield pickle.loads(data, buffers=buffers)
    yield from (pickle.loads(pickle.dumps(value, protocol)) for protocol in PROTOCOLS)


@pytest.mark.parametrize("dtype", plait.ScalarType, ids=str)
def test_every_dtype_keeps_its_bits(dtype):
    size = plait.empty(1, dtype=dtype).element_size()
    bits = random.Random(0).choices(range(2 if dtype == plait.bool else 256), k=6 * size)
    x = plait.from_values(bits, dtype="uint8").reinterpret(dtype).view(2, 3)
    for view in (x, x.T, x[:, ::-2], x[1, 2], x[:0], x[:, :0].T):
        expected = view.reshape(-1).contiguous().reinterpret("uint8").tolist()
        for twin in twins(view):
            assert twin.spec() == view.spec()
            assert twin.reshape(-1).contiguous().reinterpret("uint8").tolist() == expected


def test_a_dense_tensor_is_never_copied_whatever_the_order_of_its_axes():
    images = plait.arange(48).view(2, 2, 3, 4).contiguous(plait.channels_last)
    for x in (grid(), grid().permute(1, 2, 0), grid()[1].T, grid()[1, 2, 3], images):
        data, buffers = apart(x)
        twin = pickle.loads(data, buffers=buffers)
        assert (twin.data_ptr(), twin.strides) == (x.data_ptr(), x.strides)
        assert twin.tolist() == x.tolist() and not twin.is_read_only()
    assert len(apart(plait.zeros(1000, 1000).T)[0]) < 200


def test_any_view_sends_its_elements_and_no_others():
    draw = random.Random(0)
    for _ in range(200):
        index = tuple(draw.choice([slice(None), slice(1, 2), slice(None, None, -2)]) for _ in "abc")
        x = grid()[index].expand(draw.randint(1, 2), -1, -1, -1).permute(draw.sample(range(4), 4))
        assert [buffer.raw().nbytes for buffer in apart(x)[1]] == [4 * x.numel()]
        assert all(twin.tolist() == x.tolist() for twin in twins(x))


def test_a_read_only_buffer_or_tensor_gives_no_writable_alias():
    x = grid()
    data, (buffer,) = apart(x)
    sent, buffers = apart(x.as_read_only())
    assert buffers[0].raw().readonly
    for twin in (
        pickle.loads(data, buffers=[buffer.raw().toreadonly()]),
        pickle.loads(data, buffers=[bytes(buffer)]),
        pickle.loads(sent, buffers=buffers),
        pickle.loads(sent, buffers=[buffer]),
    ):
        assert twin.tolist() == x.tolist()
        with pytest.raises(plait.Error, match="read-only"):
            twin.zero_()
    assert pickle.loads(sent, buffers=buffers).data_ptr() == x.data_ptr()


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_pickle_that_holds_the_bytes_gives_a_writable_copy(protocol):
    for x in (grid(), grid().as_read_only()):
        twin = pickle.loads(pickle.dumps(x, protocol))
        assert twin.zero_().sum().item() == 0 and x.tolist() == grid().tolist()


def test_a_misaligned_buffer_is_copied():
    data, (buffer,) = apart(grid().mT)
    shifted = memoryview(bytearray(b"\0" + bytes(buffer)))[1:]
    for given in (shifted, shifted.toreadonly()):
        twin = pickle.loads(data, buffers=[given])
        assert twin.data_ptr() % 4 == 0 and twin.tolist() == grid().mT.tolist()
        assert twin.is_read_only() == given.readonly


def test_a_buffer_that_is_not_the_tensors_is_refused():
    data, _ = apart(grid())
    for size in (0, 95, 97):
        with pytest.raises(plait.Error, match=rf"i32\[2, 3, 4\] needs 96 bytes, not {size}"):
            pickle.loads(data, buffers=[bytearray(size)])
    with pytest.raises(plait.Error, match="must be contiguous"):
        pickle.loads(data, buffers=[memoryview(bytearray(192))[::2]])
    with pytest.raises(TypeError, match="bytes-like"):
        pickle.loads(data, buffers=["text"])


def test_a_tensor_holds_its_buffer_for_as_long_as_it_lives():
    class Bytes(bytearray):
        pass

    data, (buffer,) = apart(grid())
    memory = Bytes(buffer)
    row = pickle.loads(data, buffers=[memory])[1, 2]
    with pytest.raises(BufferError):
        memory.clear()
    alive = weakref.ref(memory)
    del memory
    gc.collect()
    assert alive() is not None and row.tolist() == [20, 21, 22, 23]
    del row
    assert alive() is None


def test_pickles_of_the_first_release_load():
    x = pickle.loads(
        b"\x80\x02cplait\nTensor\nq\x00)\x81q\x01X\t\x00\x00\x00i16[3, 2]q\x02X\x03\x00\x00\x00cpu"
        b"q\x03c_codecs\nencode\nq\x04X\x0c\x00\x00\x00\x00\x00\x03\x00\x01\x00\x04\x00\x02\x00\x05"
        b"\x00q\x05X\x06\x00\x00\x00latin1q\x06\x86q\x07Rq\x08\x87q\tb."
    )
    assert (x.tolist(), x.dtype, x.is_read_only()) == ([[0, 3], [1, 4], [2, 5]], plait.int16, False)


@pytest.mark.skipif(plait.cu.device_count() == 0, reason="needs a GPU")
def test_a_cuda_tensor_goes_through_the_host_and_back():
    for x in (
        grid().to("cuda").permute(1, 2, 0),
        grid().to("cuda")[:, ::-2],
        grid()[:0].to("cuda"),
    ):
        assert all((y.device, y.tolist()) == (x.device, x.tolist()) for y in twins(x))


def test_a_sparse_tensor_lends_its_values():
    x = grid().to_sparse()
    assert all(twin.is_sparse and twin.to_dense().equal(grid()) for twin in twins(x))
    assert next(twins(x)).values().data_ptr() == x.values().data_ptr()


def test_weights_keep_their_format():
    values = plait.randn(3, 256, generator=plait.Generator(0))
    blocks = plait.nn.Weight.quantize(values, "q4_k")
    for weight in (plait.nn.Weight(values.to("bfloat16")), blocks, blocks.packed()):
        for twin in twins(weight):
            assert (repr(twin), twin.is_packed()) == (repr(weight), weight.is_packed())
            assert twin.dequantize().equal(weight.dequantize())
    assert next(twins(blocks)).data().data_ptr() == blocks.data().data_ptr()
    scaled = plait.nn.Weight(plait.ones(2, 2, dtype="int8"), plait.QuantParams(plait.ones(())))
    with pytest.raises(TypeError, match="send its codes and their QuantParams"):
        pickle.dumps(scaled)


def test_codes_travel_with_their_parameters():
    values, kinds = grid().to("float32"), plait.Granularity
    for granularity in (kinds.per_tensor(), kinds.per_channel(0), kinds.per_block(2, 3)):
        for dtype in ("qint8", "quint8"):
            params = plait.choose_quant_params(values, dtype, granularity=granularity)
            pair = plait.quantize(values, dtype, params), params
            for twin in twins(pair):
                assert twin[1].granularity == granularity
                assert plait.dequantize(*twin).equal(plait.dequantize(*pair))


def test_a_generator_goes_on_from_its_place():
    generator = plait.Generator(2**64 - 1)
    plait.rand(3, generator=generator)
    copies = list(twins(generator))
    expected = plait.rand(5, generator=generator)
    assert all(plait.rand(5, generator=twin).equal(expected) for twin in copies)


def test_another_process_takes_tensors_and_functions():
    x = grid().mT
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(plait.neg, [x]).equal(-x)
        assert pool.apply(plait.functional.relu, [-1.0 * x]).sum().item() == 0
        assert pool.apply(plait.Tensor.tolist, [x]) == pool.apply(x.tolist) == x.tolist()
