"""Strings: how they enter and leave a model, who holds their text, and their operators."""

import gc
import itertools
import pickle
import subprocess

import numpy as np
import onnx
import pytest
from onnx import helper

import headrace as hr
from reference import check_against_reference
from single_node import check_node, node_model, run_node
from support import PROGRAMS, load, parse

WORDS = ["", " ", "a", "ab", "The", "the", "naïve", "Straße", "ΟΔΟΣ", "東京", "🙂", "x y", "1.5"]
ECHO = "echo (string[] x) => (string[] y) { y = Identity(x) }"


def strings(values):
    return np.array(values, dtype=object)


def draw_words(seed, *shape):
    return strings(np.random.default_rng(seed).choice(WORDS, shape).tolist()).reshape(shape)


def draw_sentences(seed, *shape):
    random = np.random.default_rng(seed)
    parts = [*WORDS, ",", ", ", "  ", "--", "\n"]
    count = int(np.prod(shape))
    sentences = ["".join(random.choice(parts, random.integers(0, 12))) for _ in range(count)]

    # ONNX Runtime leaves out the marks if no row has a token.
    sentences[0] += " one two"
    return strings(sentences).reshape(shape)


@pytest.mark.parametrize(
    "given",
    [
        strings([["a", "東京"], ["", "🙂"]]),
        strings([["a", ""], ["東京", "🙂"]]).T,
        np.array([["a", "東京"], ["", "🙂"]]),
        np.array([["a", "東京"], ["", "🙂"]], dtype=">U3"),
        np.array([["a", "東京"], ["", "🙂"]], dtype=np.dtypes.StringDType()),
        np.char.encode(np.array([["a", "東京"], ["", "🙂"]])),
        [["a", "東京".encode()], ["", "🙂"]],
    ],
)
def test_every_form_of_strings_comes_back_as_objects(given):
    result = load(ECHO).run({"x": given})["y"]

    assert result.dtype == object
    assert result.tolist() == [["a", "東京"], ["", "🙂"]]


def test_missing_values_become_their_text_and_a_zero_byte_stays():
    result = load(ECHO).run({"x": strings([np.nan, None, "a\0b"])})["y"]

    assert result.tolist() == ["nan", "None", "a\0b"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (strings([b"ok", b"a\xff"]), "input 'x': string 1 is not UTF-8: its byte 1 is 0xff"),
        (strings([b"\xed\xa0\x80"]), "string 0 is not UTF-8"),
        (strings([b"\xc0\x80"]), "string 0 is not UTF-8"),
        (strings([b"\xe6\x9d"]), "string 0 is not UTF-8"),
        (strings(["\ud800"]), "input 'x' is not UTF-8"),
        (np.zeros(2), "input 'x': expected string of any shape, but got float64"),
        ([["a"], ["b", "c"]], "lists of equal lengths"),
    ],
)
def test_what_is_not_text_is_refused(given, message):
    with pytest.raises(hr.InputError, match=message):
        load(ECHO).run({"x": given})


def test_a_file_whose_strings_are_not_utf8_is_refused():
    model = parse('f () => (string[1] y) <string[1] c = {"a"}> { y = Identity(c) }')
    model.graph.initializer[0].string_data[0] = b"\xfe"
    with pytest.raises(hr.ModelError, match="not UTF-8"):
        hr.load(model.SerializeToString())

    model.graph.initializer[0].raw_data = bytes(range(16))
    with pytest.raises(hr.ModelError, match="strings cannot be stored as raw"):
        hr.load(model.SerializeToString())


@pytest.mark.parametrize(
    "node",
    [
        "y = Add(x, x)",
        "y = Relu(x)",
        "y = MatMul(x, x)",
        "y = ArgMax(x)",
        "y = Less(x, x)",
        "y = NonZero(x)",
        "y = ReduceSum(x)",
    ],
)
def test_arithmetic_on_strings_is_refused_at_load(node):
    model = parse(f"f (string[2, 2] x) => (y) {{ {node} }}")
    with pytest.raises((hr.ModelError, hr.UnsupportedError), match="string"):
        hr.load(model.SerializeToString())


def test_strings_are_neither_variables_nor_written_to_buffers():
    with pytest.raises(hr.UnsupportedError, match="cannot hold strings"):
        load("f (string[2] x) => (string[2] y) { y = Identity(x) }", state={"x": "y"})
    with pytest.raises(hr.InputError, match="buffer for output 'y'"):
        load(ECHO).run({"x": ["a"]}, out={"y": strings(["b"])})


MOVES = """
moves (string[n, 3] x, bool[n, 3] flags) =>
    (string[] joined, string[] picked, string[] tiled, string[] chosen, string[] kept,
     string[] scattered, string[] item, bool[] same)
<string[3] names = {"a", "the", "東京"}, int64[2] places = {2, 0}, int64[2] repeats = {2, 2},
 int64[1, 3] rows = {0, 0, 0}, string[1, 3] updates = {"p", "q", "r"}, int64 last = {-1}> {
  turned = Transpose(x)
  joined = Concat<axis = 1>(turned, turned)
  picked = Gather<axis = 1>(x, places)
  tiled = Tile(x, repeats)
  chosen = Where(flags, x, names)
  flat = Constant<value_ints = [-1]>()
  all_flags = Reshape(flags, flat)
  kept = Compress(x, all_flags)
  scattered = ScatterElements(x, rows, updates)
  pieces = SplitToSequence(x)
  item = SequenceAt(pieces, last)
  same = Equal(x, names)
}
"""


def test_operators_that_move_elements_move_strings():
    calls = [
        {"x": draw_words(rows, rows, 3), "flags": np.arange(rows * 3).reshape(rows, 3) % 4 != 1}
        for rows in (1, 5, 300)
    ]
    model = parse(MOVES)
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    check_against_reference(model, calls)


@pytest.mark.parametrize(
    ("name", "others", "options"),
    [
        ("Shape", [], {}),
        ("Size", [], {}),
        ("Flatten", [], {"axis": 2}),
        ("Unsqueeze", [[1]], {}),
        ("Expand", [[2, 1, 1]], {}),
        ("Slice", [[-1], [-9], [1], [-2]], {}),
        ("Split", [[1, 2]], {"outputs": 2}),
        ("GatherND", [[[2, 1], [0, 3]]], {}),
        ("GatherElements", [[[2, 0, 1, 1]]], {}),
        ("ReverseSequence", [[1, 3, 2, 3]], {}),
        ("Unique", [], {"outputs": 4}),
        ("Unique", [], {"outputs": 4, "axis": 1, "sorted": 0}),
    ],
)
def test_one_operator_that_moves_strings(name, others, options):
    check_node(name, [[draw_words(0, 3, 4), *map(np.array, others)]], **options)


def test_one_hot_gives_strings():
    check_node("OneHot", [[np.array([1, 0, 2]), np.array(3), strings(["off", "on"])]])


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("count", [3, 70_000])
def test_text_outlives_the_constants_that_it_came_from(count, optimize):
    """The small Gather is folded, and the large one runs at load."""
    names = [f"name {index}" for index in range(count)]
    model = parse("f (int64[n] i) => (string[n] y) { r = Gather(c, order) y = Gather(r, i) }")
    model.graph.initializer.extend(
        [
            onnx.numpy_helper.from_array(strings(names), "c"),
            onnx.numpy_helper.from_array(np.arange(count)[::-1], "order"),
        ]
    )
    loaded = hr.load(model.SerializeToString(), optimize=optimize)

    # Freed memory is likely to be used again by this one.
    model.graph.initializer[0].string_data[:] = [b"x" * len(name) for name in names]
    hr.load(model.SerializeToString(), optimize=optimize)
    assert loaded.run({"i": [0, count - 1]})["y"].tolist() == [names[-1], names[0]]


GROWING = """
growing (string[n] x, int64 rounds) => (string[n] y, string[r, n] each) {
  y, each = Loop(rounds, , x) <body = body (int64 i, bool go, string[n] text) =>
      (bool on, string[n] longer, string[n] seen) {
    on = Identity(go)
    digit = Cast<to = 8>(i)
    longer = StringConcat(text, digit)
    seen = Identity(longer)
  }>
}
"""


def test_new_text_lasts_through_loops_queued_calls_and_many_calls():
    model = pickle.loads(pickle.dumps(load(GROWING, streams=2)))
    calls = [{"x": ["a", "é" * 3000], "rounds": rounds} for rounds in (1, 4, 300)]

    futures = [model.submit(call) for call in calls]
    for results in (model.run_many(calls), [future.result() for future in futures]):
        gc.collect()
        for call, result in zip(calls, results, strict=True):
            tails = list(itertools.accumulate(map(str, range(call["rounds"]))))
            expected = [[text + tail for text in call["x"]] for tail in tails]
            assert result["each"].tolist() == expected
            assert result["y"].tolist() == expected[-1]


def test_a_string_that_grows_in_a_loop_takes_memory_like_its_length():
    carried_only = """
    growing (string[n] x, int64 rounds) => (string[n] y) {
      y = Loop(rounds, , x) <body = body (int64 i, bool go, string[n] text) =>
          (bool on, string[n] longer) {
        on = Identity(go)
        digit = Cast<to = 8>(i)
        longer = StringConcat(text, digit)
      }>
    }"""
    result = load(carried_only, memory_limit=4 << 20).run({"x": ["é", ""], "rounds": 10_000})["y"]

    digits = "".join(map(str, range(10_000)))
    assert result.tolist() == ["é" + digits, digits]


def test_text_that_doubles_stops_at_the_memory_limit():
    doubling = GROWING.replace("StringConcat(text, digit)", "StringConcat(text, text)")
    with pytest.raises(MemoryError):
        load(doubling, memory_limit=1 << 20).run({"x": ["a"], "rounds": 60})


@pytest.mark.parametrize("dtype", ["f4", "f8", "f2", "i1", "i4", "i8", "u8", "?"])
def test_casts_to_strings_and_back(dtype):
    numbers = np.array([0, 1, 3, 100, 127], dtype)
    if numbers.dtype.kind == "f":
        numbers = np.append(numbers, [-0.0, 1 / 3, 6e4, -1e-4, np.nan, -np.inf]).astype(dtype)
    elif numbers.dtype.kind != "b":
        numbers = np.append(numbers, np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype))

    check_node("Cast", [[numbers]], opset=21, to=onnx.TensorProto.STRING)
    text = run_node("Cast", numbers, to=onnx.TensorProto.STRING)
    check_node("Cast", [[text]], opset=21, to=helper.np_dtype_to_tensor_dtype(numbers.dtype))


def test_numbers_are_read_as_people_write_them_or_refused():
    check_node("Cast", [[strings([" 1.5", "+2 ", "1E3", "+INF", "inf", "nan", ".5"])]], to=1)
    check_node("Cast", [[strings([" 15", "+2", "-7.9", "100."])]], to=7)

    for text, to in [("", 1), ("a", 1), ("1,5", 1), ("1e3", 7), ("9" * 20, 7), ("+-1", 7)]:
        with pytest.raises(hr.InputError, match="cannot be read as"):
            run_node("Cast", strings([text]), to=to)


def test_concat_broadcasts():
    shapes = [((3, 1), (4,)), ((2, 2), (1,)), ((0, 2), (2,))]
    check_node("StringConcat", [[draw_words(1, *a), draw_words(2, *b)] for a, b in shapes])


@pytest.mark.parametrize("pattern", [r"\w*", r"(?i)the|a|ab", r"\p{Han}+", r".", r"", r"a*?b?"])
def test_full_match(pattern):
    check_node("RegexFullMatch", [[draw_words(3, 8, 9)]], pattern=pattern)


def test_a_pattern_that_is_not_valid_is_an_error_and_prints_nothing(capfd):
    with pytest.raises(hr.ModelError, match="pattern is not valid: missing"):
        run_node("RegexFullMatch", strings(["a"]), pattern="(a")
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("delimiter", ["", ",", ", ", "--", "東"])
@pytest.mark.parametrize("limit", [{}, {"maxsplit": 0}, {"maxsplit": 1}, {"maxsplit": 3}])
def test_split(delimiter, limit):
    calls = [[draw_sentences(seed, *shape)] for seed, shape in enumerate([(1, 1), (9, 7), (2, 3)])]
    check_node("StringSplit", calls, outputs=2, delimiter=delimiter, **limit)


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
@pytest.mark.parametrize("action", ["NONE", "LOWER", "UPPER"])
@pytest.mark.parametrize(
    "filters",
    [{}, {"stopwords": ["THE", "NAÏVE"]}, {"stopwords": ["the", "a"], "is_case_sensitive": 1}],
)
def test_normalizer(locale, action, filters):
    options = {"locale": locale, "case_change_action": action, **filters}
    check_node("StringNormalizer", [[strings(WORDS)], [strings(["the"])]], **options)

    row = node_model("StringNormalizer", [strings([WORDS])], **options)
    row.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1
    check_against_reference(row, [{"x0": strings([WORDS])}])


def test_normalizer_needs_no_locale_and_refuses_a_turkish_one():
    options = {"case_change_action": "LOWER"}
    assert run_node("StringNormalizer", strings(["ÉI"]), locale="fr_FR", **options) == ["éi"]
    with pytest.raises(hr.UnsupportedError, match="locale 'tr_TR'"):
        run_node("StringNormalizer", strings(["I"]), locale="tr_TR", **options)


@pytest.mark.parametrize("mark", [0, 1])
@pytest.mark.parametrize(
    "rule",
    [
        {"tokenexp": "[a-zA-Z0-9_]+", "mincharnum": 1},
        {"tokenexp": r"\b\w\w+\b", "mincharnum": 1},
        {"tokenexp": r"\pL*", "mincharnum": 3},
        {"tokenexp": "a|ab|one", "mincharnum": 2},
        {"tokenexp": ".", "mincharnum": 1},
        {"tokenexp": "(.)", "mincharnum": 1},
        {"separators": [""], "mincharnum": 1},
        {"separators": [" ", ",", "-+"], "mincharnum": 1},
        {"separators": [r"\s+", "東"], "mincharnum": 2},
    ],
)
def test_tokenizer(rule, mark):
    calls = [[draw_sentences(seed, *shape)] for seed, shape in enumerate([(1, 1), (9, 7), (2, 3)])]
    check_node("com.microsoft.Tokenizer", calls, mark=mark, pad_value="#", **rule)


def test_a_pattern_cannot_make_tokens_that_are_not_utf8():
    options = {"mark": 0, "mincharnum": 1, "pad_value": "", "tokenexp": r"\C"}
    with pytest.raises(hr.InputError, match="splits a character"):
        run_node("com.microsoft.Tokenizer", strings(["é"]), **options)


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize(("shortest", "longest", "skips"), [(1, 1, 0), (1, 2, 0), (2, 2, 2)])
def test_ngrams_of_strings(mode, shortest, longest, skips):
    pairs = [word for pair in itertools.product(WORDS[2:6], WORDS[4:9]) for word in pair]
    count = 6 + len(pairs) // 2
    random = np.random.default_rng(0)
    check_node(
        "TfIdfVectorizer",
        [[draw_words(seed, *shape)] for seed, shape in enumerate([(1, 1), (6, 80), (3, 2)])],
        mode=mode,
        min_gram_length=shortest,
        max_gram_length=longest,
        max_skip_count=skips,
        pool_strings=[*WORDS[:6], *pairs],
        ngram_counts=[0, 6],
        ngram_indexes=list(range(count)),
        weights=random.uniform(0.5, 2, count).tolist(),
    )


@pytest.mark.parametrize("positive", [0, 1])
def test_murmur_hash(positive):
    numbers = np.array([0, 3, 2**31 - 1])
    for keys in [
        strings(WORDS),
        *(numbers.astype(code) for code in ("i4", "u4", "i8", "f4", "f8")),
    ]:
        check_node("com.microsoft.MurmurHash3", [[keys]], seed=42, positive=positive)


def test_the_command_reads_shows_saves_and_verifies_strings(tmp_path):
    words = np.asfortranarray(np.array([["a\x1b", "東京"], ["", "🙂"]]))
    onnx.save(node_model("StringConcat", [strings(words)] * 2), tmp_path / "model.onnx")
    np.savez(tmp_path / "in.npz", x0=words, x1=words.astype(">U5"))

    def command(*arguments):
        return subprocess.check_output([PROGRAMS / "headrace", *arguments], cwd=tmp_path, text=True)

    shown = command("run", "model.onnx", "in.npz", "--save", "out.npz")
    assert r"'a\x1ba\x1b' '東京東京' '' '🙂🙂'" in shown
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["y0"], np.char.add(words, words))
    command("verify", "model.onnx", "in.npz")
