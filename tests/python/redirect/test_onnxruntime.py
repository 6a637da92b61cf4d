"""`headrace.onnxruntime`. A test that takes `ort` runs on the real package too, so what it expects
is what programs already get."""

import queue
import re
import threading
from inspect import ismodule

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest

import headrace as hr
import headrace.onnxruntime as ours
from redirect.sessions import open_session
from support import ARITHMETIC, arithmetic_inputs, assert_same, identity, parse

CPU = "CPUExecutionProvider"
INPUTS = arithmetic_inputs()
SUM = INPUTS["x"] + INPUTS["bias"]
PRODUCT = -INPUTS["x"] * INPUTS["bias"]

COUNT = """
count (int64 trips, float[2] start) => (float[2] end) {
  end = Loop(trips, "", start) <body = step (int64 trip, bool go, float[2] old)
                                      => (bool again, float[2] new) {
    again = Identity(go)
    one = Constant<value = float {1}>()
    new = Add(old, one)
  }>
}
"""

KINDS = """
kinds (seq(float[n]) items, optional(float[2]) maybe, float[2] scale = {2, 3})
    => (seq(float[n]) same, bool given, float[2] doubled) {
  same = Identity(items)
  given = OptionalHasElement(maybe)
  doubled = Add(scale, scale)
}
"""


@pytest.fixture(params=[ours, onnxruntime], ids=["headrace", "real"])
def ort(request):
    return request.param


@pytest.fixture
def errors(ort):
    return ort.capi.onnxruntime_pybind11_state


@pytest.fixture
def session(ort):
    return open_session(ort, ARITHMETIC)


def assert_list(actual, *expected):
    assert type(actual) is list
    for array, wanted in zip(actual, expected, strict=True):
        assert_same(array, wanted)


def describe(values):
    return [(value.name, value.type, value.shape) for value in values]


def test_a_model_is_a_string_a_path_or_bytes(ort, tmp_path):
    path = tmp_path / "modèle.onnx"
    onnx.save(parse(ARITHMETIC), path)

    for source, model_path in [
        (str(path), str(path)),
        (path, str(path)),
        (path.read_bytes(), None),
    ]:
        session = ort.InferenceSession(source)
        assert session._model_path == model_path
        assert_list(session.run(None, INPUTS), SUM, PRODUCT)

    with pytest.raises(TypeError):
        ort.InferenceSession(parse(ARITHMETIC))


def test_run_gives_a_list_in_the_order_asked_for(session):
    assert_list(session.run([], INPUTS), SUM, PRODUCT)
    assert_list(session.run(["product", "sum"], INPUTS), PRODUCT, SUM)
    assert_list(session.run(("sum",), INPUTS, None), SUM)
    assert_list(session.run(output_names=["product"], input_feed=INPUTS), PRODUCT)


def test_inputs_may_be_lists_views_and_values(ort, session):
    feed = {"x": np.asfortranarray(INPUTS["x"]), "bias": [1, 2, 4]}
    assert_list(session.run(["sum"], feed), SUM)

    values = {name: ort.OrtValue.ortvalue_from_numpy(array) for name, array in INPUTS.items()}
    assert_list(session.run(["sum"], values), SUM)
    assert_same(session.run_with_ort_values(["sum"], values)[0].numpy(), SUM)


def test_inputs_and_outputs_have_the_files_names(session):
    assert describe(session.get_inputs()) == [
        ("x", "tensor(float)", ["rows", 3]),
        ("bias", "tensor(float)", [3]),
    ]
    assert describe(session.get_outputs()) == [
        ("sum", "tensor(float)", ["rows", 3]),
        ("product", "tensor(float)", ["rows", 3]),
    ]


def test_a_size_without_a_name_is_none(ort):
    session = open_session(ort, "same (int64[?, 2] x) => (int64[?, 2] y) { y = Identity(x) }")
    assert describe(session.get_inputs()) == [("x", "tensor(int64)", [None, 2])]


@pytest.mark.parametrize(
    "dtype",
    [
        *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
        *("float16", "float32", "float64", ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn),
    ],
)
def test_types_are_spelled_alike(dtype):
    mine, real = (open_session(ort, identity(dtype)) for ort in (ours, onnxruntime))
    assert describe(mine.get_inputs()) == describe(real.get_inputs())


def test_sequences_optionals_and_defaults(ort):
    session = open_session(ort, KINDS)
    assert [(value.name, value.type) for value in session.get_inputs()] == [
        ("items", "seq(tensor(float))"),
        ("maybe", "optional(tensor(float))"),
    ]
    assert describe(session.get_overridable_initializers()) == [("scale", "tensor(float)", [2])]

    pair = np.float32([5, 6])
    same, given, doubled = session.run(None, {"items": [pair, pair[:1]]})
    assert_list(same, pair, pair[:1])
    assert (given, doubled.tolist()) == (False, [4, 6])

    _, given, doubled = session.run(None, {"items": [pair], "maybe": pair, "scale": pair})
    assert (given, doubled.tolist()) == (True, [10, 12])

    assert not session.run(["given"], {"items": [pair], "maybe": None})[0]


def test_metadata(ort):
    model = parse(ARITHMETIC)
    assert ort.InferenceSession(model.SerializeToString()).get_modelmeta().version == 2**63 - 1

    model.producer_name, model.domain, model.model_version = "a tool", "org.example", 7
    model.doc_string, model.graph.doc_string = "of the model", "of the graph"
    onnx.helper.set_model_props(model, {"characters": "a\né\n字"})

    metadata = ort.InferenceSession(model.SerializeToString()).get_modelmeta()
    assert metadata.custom_metadata_map == {"characters": "a\né\n字"}
    assert (metadata.producer_name, metadata.domain) == ("a tool", "org.example")
    assert (metadata.description, metadata.graph_description) == ("of the model", "of the graph")
    assert (metadata.graph_name, metadata.version) == ("arithmetic", 7)


@pytest.mark.parametrize(
    "options",
    [
        {"providers": [CPU]},
        {"providers": None, "provider_options": {}},
        {"providers": (CPU,), "provider_options": [{}]},
        {"providers": [(CPU, {"arena_extend_strategy": "kSameAsRequested"})]},
        {"sess_options": None, "providers": None, "provider_options": None},
    ],
)
def test_providers(ort, options):
    session = open_session(ort, ARITHMETIC, **options)
    session.set_providers([CPU])

    assert session.get_providers() == [CPU]
    assert session.get_provider_options() == {CPU: {}}
    assert_list(session.run(["sum"], INPUTS), SUM)


def test_a_provider_that_is_missing_gets_a_warning(ort):
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = open_session(ort, ARITHMETIC, providers=["CUDAExecutionProvider", CPU])
    assert session.get_providers() == [CPU]


@pytest.mark.filterwarnings("ignore:.*(provider|available)")
@pytest.mark.parametrize(
    "options",
    [
        {"providers": CPU},
        {"providers": [7]},
        {"providers": [CPU], "provider_options": {}},
        {"providers": [CPU], "provider_options": [{}, {}]},
    ],
)
def test_malformed_providers_leave_the_work_to_the_cpu(ort, options):
    session = open_session(ort, ARITHMETIC, **options)
    assert session.get_providers() == [CPU]
    assert_list(session.run(["sum"], INPUTS), SUM)


def test_each_public_name_is_there_or_says_why_not():
    session = open_session(ours, ARITHMETIC)
    things = [session, session.io_binding(), session.get_inputs()[0], session.get_modelmeta()]
    things += [ours.SessionOptions(), ours.RunOptions(), ours.OrtValue.ortvalue_from_numpy(SUM)]
    pairs = [(getattr(onnxruntime, type(thing).__name__), thing) for thing in things]

    for original, thing in [(onnxruntime, ours), *pairs]:
        for name in dir(original):
            is_public = not name.startswith("_") and not ismodule(getattr(original, name))
            if is_public and not hasattr(thing, name):
                with pytest.raises(AttributeError, match=rf"Headrace lacks \w+\.{name}: \w"):
                    getattr(thing, name)


def test_a_misspelt_option_is_an_error(ort):
    options = ort.SessionOptions()
    with pytest.raises(AttributeError, match="intra_op_threads"):
        options.intra_op_threads = 1


def test_the_modules_functions(ort):
    ort.get_available_providers().clear()
    assert CPU in ort.get_available_providers()
    assert ort.get_device() == "CPU"
    assert re.fullmatch(r"1\.\d\d\.\d+", ort.__version__)
    assert ort.get_version_string() == ort.__version__
    assert ort.get_build_info()
    assert not ort.has_collective_ops()

    device = ort.OrtDevice.make("cpu", 0)
    assert (device.device_type(), device.device_id()) == (0, 0)

    ort.set_default_logger_severity(2)
    ort.disable_telemetry_events()


@pytest.mark.parametrize("name", ["GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder"])
def test_enums_have_the_same_members(name):
    def members(ort):
        return {key: int(value) for key, value in getattr(ort, name).__members__.items()}

    assert members(ours) == members(onnxruntime)


def test_session_options(ort):
    options = ort.SessionOptions()
    assert (options.intra_op_num_threads, options.enable_cpu_mem_arena) == (0, True)
    assert options.graph_optimization_level == ort.GraphOptimizationLevel.ORT_ENABLE_ALL

    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    options.enable_cpu_mem_arena = False
    options.execution_mode = ort.ExecutionMode.ORT_PARALLEL
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")

    session = open_session(ort, ARITHMETIC, options)
    assert_list(session.run(["sum"], INPUTS), SUM)

    kept = session.get_session_options()
    assert kept.get_session_config_entry("session.intra_op.allow_spinning") == "0"
    with pytest.raises(RuntimeError):
        kept.get_session_config_entry("absent")


def test_two_options_reach_the_engine():
    options = ours.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = ours.GraphOptimizationLevel.ORT_DISABLE_ALL

    def kernels(options):
        events = []
        open_session(ours, ARITHMETIC, options)._model.run(INPUTS, observer=events.append)
        return len(events)

    assert kernels(options) > kernels(None)
    assert options._for_load().intra_op_num_threads == 1


def test_custom_operators_are_refused():
    with pytest.raises(ours.NotImplemented, match="custom operators"):
        ours.SessionOptions().register_custom_ops_library("libextensions.so")


def test_a_model_that_cannot_be_loaded(ort, errors, tmp_path):
    with pytest.raises(errors.NoSuchFile, match=r"absent\.onnx"):
        ort.InferenceSession(tmp_path / "absent.onnx")
    with pytest.raises(errors.InvalidProtobuf):
        ort.InferenceSession(b"version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(errors.InvalidGraph):
        open_session(ort, "wrong (float[2] x) => (float[2] y) { y = Add(x) }")


def test_a_missing_operator_is_named():
    with pytest.raises(ours.NotImplemented, match="Mystery") as caught:
        open_session(ours, "odd (float[2] x) => (float[2] y) { y = Mystery(x) }")
    assert isinstance(caught.value, hr.Error)


@pytest.mark.parametrize(
    ("names", "changes", "culprit"),
    [
        (["absent"], {}, "absent"),
        (None, {"stranger": SUM}, "stranger"),
        (None, {"x": SUM.astype(np.float64)}, "double|float64"),
        (None, {"x": SUM[0]}, "x"),
        (None, {"bias": SUM[0, :2]}, "bias"),
    ],
)
def test_a_call_that_does_not_fit(session, errors, names, changes, culprit):
    with pytest.raises(errors.InvalidArgument, match=culprit):
        session.run(names, INPUTS | changes)
    assert_list(session.run(["sum"], INPUTS), SUM)


def test_a_missing_input_is_a_value_error(session):
    with pytest.raises(ValueError, match="bias"):
        session.run(None, {"x": SUM})
    with pytest.raises(ValueError, match="bias"):
        session.run_async(["sum"], {"x": SUM}, print, None)


def test_run_async_reports_results_and_errors(ort):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    session = open_session(ort, ARITHMETIC, options)
    reports = queue.Queue()

    def callback(outputs, user_data, message):
        reports.put((outputs, user_data, message, threading.current_thread()))

    session.run_async(["product"], INPUTS, callback, "first")
    outputs, user_data, message, thread = reports.get(timeout=60)
    assert_list(outputs, PRODUCT)
    assert (user_data, message) == ("first", "")
    assert thread is not threading.current_thread()

    session.run_async(["product"], INPUTS | {"bias": SUM}, callback, "second")
    outputs, user_data, message, _ = reports.get(timeout=60)
    assert (outputs, user_data) == ([], "second")
    assert "bias" in message


def test_terminate_stops_a_call_under_way_and_later_ones(ort, errors):
    session, options = open_session(ort, COUNT), ort.RunOptions()

    def count(trips):
        feed = {"trips": np.array(trips, np.int64), "start": np.zeros(2, np.float32)}
        return session.run(None, feed, options)[0].tolist()

    timer = threading.Timer(0.1, setattr, (options, "terminate", True))
    timer.start()
    with pytest.raises(errors.Fail):
        count(2**62)
    timer.join()

    with pytest.raises(errors.Fail, match="terminate"):
        count(3)

    options.terminate = False
    assert count(3) == [3, 3]


def test_a_value_shares_its_arrays_memory(ort):
    array = SUM.copy()
    value = ort.OrtValue.ortvalue_from_numpy(array, "cpu", 0)

    assert (value.shape(), value.data_type(), value.element_type()) == ([2, 3], "tensor(float)", 1)
    assert (value.data_ptr(), value.tensor_size_in_bytes()) == (array.ctypes.data, 24)
    assert (value.device_name(), value.is_tensor(), value.has_value()) == ("cpu", True, True)

    value.update_inplace(PRODUCT)
    assert_same(array, PRODUCT)
    assert_same(value.numpy(), PRODUCT)


def test_a_value_holds_bfloat16_as_bits(ort):
    numbers = np.array([1.5, -2], ml_dtypes.bfloat16)
    value = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(numbers.view(np.uint16), 16)
    assert value.data_type() == "tensor(bfloat16)"

    widen = "widen (bfloat16[2] x) => (float[2] y) { y = Cast<to = 1>(x) }"
    assert open_session(ort, widen).run(None, {"x": value})[0].tolist() == [1.5, -2]


def test_a_binding_allocates_outputs_for_any_shape(session):
    binding = session.io_binding()
    binding.bind_cpu_input("bias", INPUTS["bias"])

    for rows in (2, 5):
        x = arithmetic_inputs(rows)["x"]
        binding.bind_cpu_input("x", x)
        binding.bind_output("product")
        binding.bind_output("sum", "cpu")
        session.run_with_iobinding(binding)

        assert_list(binding.copy_outputs_to_cpu(), -x * INPUTS["bias"], x + INPUTS["bias"])
        assert binding.get_outputs()[1].shape() == [rows, 3]


def test_a_binding_reads_and_writes_the_callers_memory(ort, session):
    x, total = np.zeros_like(SUM), np.zeros_like(SUM)
    product = ort.OrtValue.ortvalue_from_shape_and_type([2, 3], np.float32)

    binding = ort.IOBinding(session)
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_ortvalue_input("bias", ort.OrtValue.ortvalue_from_numpy(INPUTS["bias"]))
    binding.bind_output("sum", "cpu", 0, onnx.TensorProto.FLOAT, total.shape, total.ctypes.data)
    binding.bind_ortvalue_output("product", product)

    x[...] = INPUTS["x"]
    session.run_with_iobinding(binding, ort.RunOptions())
    assert_same(total, SUM)
    assert_same(product.numpy(), PRODUCT)


def test_an_allocated_output_is_filled_again_until_it_is_bound_anew(session):
    binding = session.io_binding()
    for name, array in INPUTS.items():
        binding.bind_cpu_input(name, array)
    binding.bind_output("sum")
    session.run_with_iobinding(binding)

    (value,) = binding.get_outputs()
    view, (copy,) = value.numpy(), binding.copy_outputs_to_cpu()
    binding.bind_cpu_input("x", INPUTS["x"] + 1)
    session.run_with_iobinding(binding)
    assert_list([value.numpy(), view, copy], SUM + 1, SUM + 1, SUM)

    binding.bind_cpu_input("x", INPUTS["x"] + 2)
    binding.bind_output("sum")
    session.run_with_iobinding(binding)
    assert_list([value.numpy(), binding.get_outputs()[0].numpy()], SUM + 1, SUM + 2)


def test_many_values_may_each_be_bound_as_input_and_output(ort):
    names = [f"x{index}" for index in range(30)]
    model = parse(
        f"g ({', '.join(f'float[2] {name}' for name in names)}) "
        f"=> ({', '.join(f'float[2] {name}_next' for name in names)}) "
        f"{{ {' '.join(f'{name}_next = Neg({name})' for name in names)} }}"
    )
    session = ort.InferenceSession(model.SerializeToString())
    states = np.ones((len(names), 2), np.float32)

    binding = session.io_binding()
    for name, state in zip(names, states, strict=True):
        value = ort.OrtValue.ortvalue_from_numpy(state)
        binding.bind_ortvalue_input(name, value)
        binding.bind_ortvalue_output(f"{name}_next", value)
    session.run_with_iobinding(binding)
    assert (states == -1).all()


def test_one_value_may_be_bound_as_input_and_output(ort, session):
    state = ort.OrtValue.ortvalue_from_numpy(INPUTS["x"].copy())
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", state)
    binding.bind_cpu_input("bias", INPUTS["bias"])
    binding.bind_ortvalue_output("sum", state)

    session.run_with_iobinding(binding)
    session.run_with_iobinding(binding)
    assert_same(state.numpy(), SUM + INPUTS["bias"])


def test_a_bindings_mistakes_are_runtime_errors(ort, session):
    binding = session.io_binding()
    with pytest.raises(RuntimeError, match="stranger"):
        binding.bind_cpu_input("stranger", SUM)

    for name, array in INPUTS.items():
        binding.bind_cpu_input(name, array)
    binding.bind_ortvalue_output("sum", ort.OrtValue.ortvalue_from_numpy(np.zeros((9, 3), "f4")))
    with pytest.raises(RuntimeError, match=r"9, ?3"):
        session.run_with_iobinding(binding)

    binding.clear_binding_outputs()
    with pytest.raises(RuntimeError, match="output"):
        session.run_with_iobinding(binding)


def test_other_devices_are_refused():
    with pytest.raises(RuntimeError, match="cuda"):
        ours.OrtValue.ortvalue_from_numpy(SUM, "cuda")
