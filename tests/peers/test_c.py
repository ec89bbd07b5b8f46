"""The C interface from ctypes, beside NumPy, other packages' files, and plait's Python package.

It takes the library and the tiny models from the build in PLAIT_BUILD_FOLDER.
"""

import ctypes
import json
import os
import shutil
import threading
from pathlib import Path

import gguf
import numpy as np
import pytest
import safetensors.numpy
import tokenizers
from c_binding import Binding, Failure

if "PLAIT_BUILD_FOLDER" not in os.environ:
    pytest.skip("PLAIT_BUILD_FOLDER names no build", allow_module_level=True)
BUILD = Path(os.environ["PLAIT_BUILD_FOLDER"]).resolve()
MODELS = BUILD / "tests/core/c/models"
c = Binding(BUILD / "core/c/libplait_c.so.1")

DTYPES = [f"{kind}{bits}" for kind in ["int", "uint"] for bits in [8, 16, 32, 64]]
DTYPES += ["bool", "float16", "float32", "float64", "complex64", "complex128"]
NUMPY_TYPES = {getattr(c, name.upper()): np.dtype(name) for name in DTYPES}
NO_DELETER = c.types["plait_deleter"]()


def array(kind, values):
    return (kind * len(values))(*values)


def dims(values):
    return array(ctypes.c_int64, values), len(values)


def tensor_of(values):
    dtype = getattr(c, values.dtype.name.upper())
    tensor = c.get("tensor_create", dtype, *dims(values.shape), None)
    c.call("tensor_write", tensor, dtype, values.tobytes(), values.nbytes)
    return tensor


def values_of(tensor):
    info = c.get("tensor_get_info", tensor)
    values = np.empty(info.sizes[: info.rank], NUMPY_TYPES[info.dtype])
    c.call("tensor_read", tensor, info.dtype, values.ctypes.data, values.nbytes)
    return values


def text_of(function, *arguments):
    data, size = ctypes.c_void_p(), ctypes.c_uint64()
    c.call(function, *arguments, ctypes.byref(data), ctypes.byref(size))
    return ctypes.string_at(data, size.value).decode()


def named(arrays):
    names = array(ctypes.c_char_p, [name.encode() for name in arrays])
    return names, array(ctypes.c_uint64, [tensor_of(a) for a in arrays.values()]), len(arrays)


def dict_of(tensors):
    return {
        text_of("tensor_map_name", tensors, i): values_of(c.get("tensor_map_at", tensors, i))
        for i in range(c.get("tensor_map_count", tensors))
    }


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name in expected:
        np.testing.assert_array_equal(found[name], expected[name], strict=True)


@pytest.fixture
def models():
    return pytest.importorskip("plait.models")


# Each function, with each argument wrong in turn


def new_handle(kind):
    def model():
        return c.get("language_model_load", bytes(MODELS / "model"), None)

    return {
        "plait_text": lambda: c.get("decode", new_handle("plait_tokenizer"), None, 0, 0),
        "plait_cancellation": lambda: c.get("cancellation_create"),
        "plait_tensor": lambda: tensor_of(np.zeros(1, np.float32)),
        "plait_tensor_map": lambda: c.get("load", bytes(MODELS / "embeddings.npy")),
        "plait_tokenizer": lambda: c.get("language_model_get_tokenizer", model()),
        "plait_language_model": model,
        "plait_chat": lambda: c.get("chat_create", model()),
        "plait_completion": lambda: c.get("generate", model(), b"e", 1, None),
        "plait_embedder": lambda: c.get("embedder_load", bytes(MODELS / "embedder"), None),
        "plait_onnx_model": lambda: c.get("onnx_load", bytes(MODELS / "random.onnx"), None),
    }[kind]()


def is_handle(kind):
    return kind.startswith("plait_") and c.type(kind) is ctypes.c_uint64


def good_arguments(function, folder):
    graph = (MODELS / "random.onnx").read_bytes()
    paths = {"load": "blocks.gguf", "onnx_load": "random.onnx", "embedder_load": "embedder"}
    path = folder / "saved" if function == "save" else MODELS / paths.get(function, "model")
    size = {"onnx_load_bytes": len(graph), "tensor_read": 4, "tensor_write": 4}.get(function, 1)
    inputs = {"path": bytes(path), "conversation": b"[]", "text": b"e", "prompt": b"e"}
    inputs |= {"name": b"", "device": b"cpu", "dtype": c.FLOAT32, "size": size}
    inputs |= {"count": 1, "rank": 1, "step": 1, "deleter": NO_DELETER}
    inputs |= {"data": ctypes.create_string_buffer(graph), "sizes": dims([1])[0]}
    inputs |= {key: array(ctypes.c_char_p, [b"x"]) for key in ["names", "texts"]}
    for kind, name in c.parameters[f"plait_{function}"]:
        pointee = kind.removeprefix("const ").removesuffix("*")
        if is_handle(kind):
            yield new_handle("plait_text" if kind == "plait_handle" else kind)
        elif pointee.endswith(("_options", "_info")):
            yield c.struct(pointee.removeprefix("plait_"))
        elif kind == "const plait_tensor*":
            yield array(ctypes.c_uint64, [new_handle("plait_tensor")])
        elif kind == "struct DLManagedTensorVersioned*":
            yield c.get("tensor_to_dlpack", new_handle("plait_tensor"))
        elif kind in ["const char**", "uint64_t*", "int32_t*"] or is_handle(pointee):
            yield array(ctypes.c_uint64, [0])
        else:
            yield inputs.get(name, array(ctypes.c_uint64, [0]) if "*" in kind else 0)


def released(handle):
    c.call("release", handle)
    return handle


def with_fields(options, **fields):
    return type(options)(**{"struct_size": options.struct_size} | fields)


def wrong_arguments(function, kind, name):
    """Each is a change to the good argument, and the status that it must bring."""
    may_be_null = name in ["options", "device", "user"]
    may_be_null |= kind in ["uint64_t*", "const uint64_t*"] and name.startswith("size")
    if "*" in kind and not may_be_null:
        yield lambda good: None, c.ERROR_INVALID_ARGUMENT
    if is_handle(kind):
        yield released, c.ERROR_BAD_HANDLE
        yield lambda good: good & 0xFFFFFFFF | 1, c.ERROR_BAD_HANDLE
    if is_handle(kind) and function != "release":
        other = "plait_tensor" if kind == "plait_text" else "plait_text"
        yield lambda good: new_handle(other), c.ERROR_BAD_HANDLE
        yield lambda good: 0, c.ERROR_BAD_HANDLE
    if kind == "const plait_tensor*":
        yield lambda good: array(ctypes.c_uint64, [released(good[0])]), c.ERROR_BAD_HANDLE
    if name in ["count", "rank", "size"] and kind == "uint64_t":
        yield lambda good: 2**64 - 1, c.ERROR_INVALID_ARGUMENT
    if name == "flags":
        yield lambda good: 2**31, c.ERROR_UNSUPPORTED
    if name in ["options", "info"]:
        yield lambda good: with_fields(good, struct_size=0), c.ERROR_INVALID_ARGUMENT
    if name == "options":
        yield lambda good: with_fields(good, flags=2**31), c.ERROR_UNSUPPORTED
    if name == "options" and function != "tensor_wrap":
        cancelled = new_handle("plait_cancellation")
        c.call("cancel", cancelled)
        yield lambda good: with_fields(good, cancellation=cancelled), c.ERROR_CANCELLED
        yield lambda good: with_fields(good, cancellation=released(cancelled)), c.ERROR_BAD_HANDLE


@pytest.mark.parametrize("function", [name.removeprefix("plait_") for name in c.parameters])
def test_each_wrong_argument_gives_a_status_and_a_message(function, tmp_path):
    c.call(function, *good_arguments(function, tmp_path))
    for place, (kind, name) in enumerate(c.parameters[f"plait_{function}"]):
        for spoil, status in wrong_arguments(function, kind, name):
            arguments = list(good_arguments(function, tmp_path))
            arguments[place] = spoil(arguments[place])
            handles = c.library.plait_handle_count()
            with pytest.raises(Failure, match=f"plait_{function}: .") as raised:
                c.call(function, *arguments)
            assert raised.value.args[0] == status, (name, raised.value)
            assert c.library.plait_handle_count() == handles


# Tensors and files


@pytest.mark.parametrize("dtype", DTYPES)
def test_views_of_wrapped_memory_are_numpys(dtype):
    source = np.arange(48).reshape(6, 8).astype(dtype)[::-1, ::2]
    strides, _ = dims([stride // source.itemsize for stride in source.strides])
    options = c.struct("wrap_options", strides=ctypes.addressof(strides))
    described = source.ctypes.data, getattr(c, dtype.upper()), *dims(source.shape), options
    tensor = c.get("tensor_wrap", *described, NO_DELETER, None)
    tensor = c.get("tensor_view", tensor, *dims([2, 3, -1]))
    tensor = c.get("tensor_permute", tensor, *dims([2, 0, 1]))
    tensor = c.get("tensor_slice", tensor, -1, 2**63 - 1, -(2**63), -2)
    expected = source.reshape(2, 3, -1).transpose(2, 0, 1)[..., ::-2]
    np.testing.assert_array_equal(values_of(tensor), expected, strict=True)
    info = c.get("tensor_get_info", tensor)
    assert info.data == expected.ctypes.data
    assert tuple(stride * info.element_size for stride in info.strides[:3]) == expected.strides


def python_function(name, result, *parameters):
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


def test_dlpack_goes_from_numpy_and_back_with_no_copy():
    text, pointer, capsule = ctypes.c_char_p, ctypes.c_void_p, ctypes.py_object
    fresh, used = b"dltensor_versioned", b"used_dltensor_versioned"
    source = np.arange(6, dtype=np.int16).reshape(2, 3).T
    source.flags.writeable = False
    offer = source.__dlpack__(max_version=(1, 0))
    managed = python_function("PyCapsule_GetPointer", pointer, capsule, text)(offer, fresh)
    python_function("PyCapsule_SetName", ctypes.c_int, capsule, text)(offer, used)
    tensor = c.get("tensor_from_dlpack", managed)

    class Producer:
        def __dlpack__(self, **options):
            new = python_function("PyCapsule_New", capsule, pointer, text, pointer)
            return new(c.get("tensor_to_dlpack", tensor), fresh, None)

    back = np.from_dlpack(Producer())
    c.call("release", tensor)
    assert back.__array_interface__ == source.__array_interface__


ARRAYS = {
    "half": np.linspace(-1, 1, 6, dtype=np.float16).reshape(2, 3),
    "é.ids": np.arange(5, dtype=np.int64),
}


def test_saved_files_are_read_by_their_own_packages(tmp_path):
    for name in ["a.safetensors", "a.gguf"]:
        c.call("save", bytes(tmp_path / name), *named(ARRAYS), None)
    c.call("save", bytes(tmp_path / "a.npy"), *named({"x": ARRAYS["half"]}), None)
    assert_same(safetensors.numpy.load_file(tmp_path / "a.safetensors"), ARRAYS)
    assert_same({t.name: t.data for t in gguf.GGUFReader(tmp_path / "a.gguf").tensors}, ARRAYS)
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), ARRAYS["half"], strict=True)


def test_files_of_other_packages_are_loaded_whatever_their_names(tmp_path):
    arrays = ARRAYS | {"with\0nul": np.ones((), np.bool_)}
    safetensors.numpy.save_file(arrays, tmp_path / "first.npy")
    assert_same(dict_of(c.get("load", bytes(tmp_path / "first.npy"))), arrays)
    np.save(tmp_path / "second.npy", ARRAYS["half"].T)
    assert_same(dict_of(c.get("load", bytes(tmp_path / "second.npy"))), {"": ARRAYS["half"].T})


def test_gguf_blocks_are_decoded_beside_a_format_that_plait_lacks(tmp_path):
    kinds = gguf.GGMLQuantizationType
    rng = np.random.default_rng(0)
    shapes = {"vector": [64], "matrix": [3, 32], "experts": [2, 3, 32]}
    blocks = {
        name: gguf.quantize(rng.standard_normal(shape, np.float32), kinds.Q4_0)
        for name, shape in shapes.items()
    }
    writer = gguf.GGUFWriter(tmp_path / "a.gguf", "none")
    for name, data in blocks.items():
        writer.add_tensor(name, data, raw_dtype=kinds.Q4_0)
    writer.add_tensor("rare", np.zeros((1, 66), np.uint8), raw_dtype=kinds.IQ2_XXS)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    file = c.get("load", bytes(tmp_path / "a.gguf"))
    found = {name: values_of(c.get("tensor_map_find", file, name.encode())) for name in blocks}
    assert_same(found, {name: gguf.dequantize(data, kinds.Q4_0) for name, data in blocks.items()})
    with pytest.raises(Failure, match="IQ2_XXS"):
        c.get("tensor_map_find", file, b"rare")


# Models


def test_text_with_a_nul_is_encoded_and_decoded_as_by_tokenizers(tmp_path):
    text = "one\0two, é and 猫"
    oracle = tokenizers.ByteLevelBPETokenizer()
    oracle.train_from_iterator([text] * 2, show_progress=False)
    oracle.save(str(tmp_path / "tokenizer.json"))
    tokenizer = c.get("tokenizer_load", bytes(tmp_path))
    ids = values_of(c.get("encode", tokenizer, text.encode(), len(text.encode()), 0))
    assert ids.tolist() == oracle.encode(text).ids
    assert text_of("text_get", c.get("decode", tokenizer, ids.ctypes.data, len(ids), 0)) == text


def test_template_gets_tools_variables_and_the_flag(tmp_path):
    shutil.copy(MODELS / "model/tokenizer.json", tmp_path)
    template = (
        "{{ messages[0].content }} {{ tools[0].name }} {{ mood }} {{ add_generation_prompt }}"
    )
    (tmp_path / "chat_template.jinja").write_text(template)
    conversation = {"messages": [{"role": "user", "content": "a\0b"}]}
    conversation |= {"tools": [{"name": "saw"}], "variables": {"mood": 2}}
    tokenizer = c.get("tokenizer_load", bytes(tmp_path))
    for flags in [0, c.ADD_GENERATION_PROMPT]:
        text = c.get("apply_chat_template", tokenizer, json.dumps(conversation).encode(), flags)
        assert text_of("text_get", text) == f"a\0b saw 2 {bool(flags)}"


@pytest.fixture(scope="module")
def sampling_model(tmp_path_factory):
    """With random weights, and a default of its own for each option that can have one."""
    folder = shutil.copytree(MODELS / "model", tmp_path_factory.mktemp("c") / "model")
    rng = np.random.default_rng(0)
    weights = safetensors.numpy.load_file(MODELS / "model/model.safetensors")
    weights = {name: 0.5 * rng.standard_normal(w.shape, np.float32) for name, w in weights.items()}
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    defaults = {"do_sample": True, "temperature": 0.5, "max_new_tokens": 30, "top_k": 6}
    defaults |= {"top_p": 0.95, "min_p": 0.4, "repetition_penalty": 1.1}
    (folder / "generation_config.json").write_text(json.dumps(defaults))
    return folder


@pytest.mark.parametrize(
    "change",
    [
        {"temperature": 0},
        {"seed": 0},
        {"max_new_tokens": 0},
        {"max_new_tokens": 35},
        {"top_k": 0},
        {"top_k": 2},
        {"top_p": 0},
        {"top_p": 0.5},
        {"min_p": 0},
        {"min_p": 0.9},
        {"repetition_penalty": 3},
        {"presence_penalty": 2},
        {"frequency_penalty": 2},
    ],
    ids=str,
)
def test_each_option_replaces_the_models_own_as_in_python(models, sampling_model, change):
    model = c.get("language_model_load", bytes(sampling_model), None)
    assert c.get("language_model_get_info", model).temperature == 0.5
    oracle = models.LanguageModel.load(sampling_model)

    def generate(settings):
        zeros = [name for name, value in settings.items() if value == 0]
        flags = sum(getattr(c, f"HAS_{name.upper()}", 0) for name in zeros)
        options = c.struct("generate_options", flags=flags | c.IGNORE_EOS, **settings)
        info = c.get("completion_get_info", c.get("generate", model, b"one", 3, options))
        expected = oracle.complete("one", ignore_eos=True, **settings)
        assert ctypes.string_at(info.text, info.text_size).decode() == expected.text
        ids = ctypes.cast(info.ids, ctypes.POINTER(ctypes.c_int32))[: info.id_count]
        assert ids == expected.ids
        return ids

    usual = {"temperature": 1.5, "seed": 7}
    assert generate(usual) != generate(usual | change)


def test_python_thread_cancels_a_text_that_calls_back_into_python():
    model = c.get("language_model_load", bytes(MODELS / "endless"), None)
    options = c.struct("generate_options", flags=c.IGNORE_EOS, max_new_tokens=2**20)
    options.cancellation = c.get("cancellation_create")
    canceller = threading.Thread(target=c.call, args=["cancel", options.cancellation])
    pieces = []

    def on_token(user, token, text, size):
        pieces.append(text.decode())
        if len(pieces) == 6:
            canceller.start()
            canceller.join()
        return 0

    options.on_token = c.types["plait_token_callback"](on_token)
    with pytest.raises(Failure) as raised:
        c.get("generate", model, b"one", 3, options)
    assert raised.value.args[0] == c.ERROR_CANCELLED
    assert "".join(pieces) == ", two, thré"


def test_vectors_are_those_of_the_python_package(models):
    texts = ["hi cat", "", "Čapek hi"]
    embedder = c.get("embedder_load", bytes(MODELS / "embedder"), None)
    encoded = array(ctypes.c_char_p, [text.encode() for text in texts])
    found = values_of(c.get("embed", embedder, encoded, None, len(texts), None))
    expected = models.Embedder.load(MODELS / "embedder").embed(texts)
    np.testing.assert_allclose(found, np.from_dlpack(expected), atol=1e-5)


def test_graph_gives_what_numpy_does():
    x, bias = np.split(np.random.default_rng(0).standard_normal((6, 2), np.float32), [5])
    model = c.get("onnx_load", bytes(MODELS / "graph.onnx"), None)
    outputs = dict_of(c.get("onnx_run", model, *named({"x": x, "bias": bias}), None))
    assert_same(outputs, {"sum": x + bias, "positive": np.maximum(x + bias, 0)})
