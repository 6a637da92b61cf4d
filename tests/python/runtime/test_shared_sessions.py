"""Copies of a session share memory until they write, and nothing but memory shows it."""

import pickle

import numpy as np
import pytest

import headrace as hr
from decoders import CACHING, DECODERS, llama, tokens
from single_node import Random
from support import assert_same, load, run_python


def apart(session):
    """An equal session that holds its own copy of everything, in one piece."""
    return pickle.loads(pickle.dumps(session))


class ByHand:
    """A decoder's cache in arrays, which no session holds."""

    def __init__(self, model, cache):
        self.model, self.cache = model, cache

    def run(self, inputs):
        results = self.model.run(inputs | self.cache)
        self.cache = {
            name: results[name.replace("past_key_values", "present")] for name in self.cache
        }
        return results["logits"]

    def truncated(self, length):
        return ByHand(
            self.model, {name: array[:, :, :length] for name, array in self.cache.items()}
        )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", CACHING)
def test_a_random_family_of_sessions_has_the_bits_of_caches_passed_by_hand(kind, seed):
    file = CACHING[kind]().SerializeToString()
    model, plain = hr.load(file, state="auto"), hr.load(file, threads=1)
    random = np.random.default_rng(seed)

    model.run(tokens(model, 0, 300), session=(first := hr.Session()))
    family = [(first, ByHand(plain, dict(first)), 300)]

    for turn in range(40):
        session, by_hand, length = family.pop(random.integers(len(family)))
        action = random.choice(["step", "step", "prompt", "copy", "truncate", "save"])

        if action == "copy":
            family.append((session.copy(), by_hand.truncated(length), length))
        elif action == "truncate":
            length = random.choice([length // 128 * 128, random.integers(length + 1)])
            session.truncate(length)
            by_hand = by_hand.truncated(length)
        elif action == "save":
            session = apart(session)
        else:
            inputs = tokens(model, length, 1 if action == "step" else random.integers(2, 200), turn)
            assert_same(model.run(inputs, session=session)["logits"], by_hand.run(inputs))
            length += inputs["input_ids"].size

        family.append((session, by_hand, length))

    for session, by_hand, _ in family:
        for name, array in by_hand.cache.items():
            assert_same(session[name], array)


def test_recurrent_state_is_never_written_where_a_copy_reads_it():
    model = hr.load(DECODERS["hybrid"]().SerializeToString(), state="auto")
    model.run(tokens(model, 0, 5))
    copy, before = model.session.copy(), dict(model.session)

    for length in range(5, 9):
        model.run(tokens(model, length, 1))
    for name, array in before.items():
        assert_same(copy[name], array)


def test_a_sample_that_overwrites_shared_rows_gets_its_own():
    model = hr.load(llama().SerializeToString(), state="auto")
    prompt, step = tokens(model, 0, 300, batch=2), tokens(model, 300, 1, batch=2)
    prompt["attention_mask"][1, 100:] = step["attention_mask"][1, 101:] = 0

    model.run(prompt)
    copy, before = model.session.copy(), dict(model.session)
    by_hand = ByHand(hr.load(llama().SerializeToString()), before)

    assert_same(model.run(step, session=copy)["logits"], by_hand.run(step))
    for name, array in before.items():
        assert_same(model.session[name], array)
        assert_same(copy[name], by_hand.cache[name])


def test_a_call_that_asks_for_the_cache_gets_all_of_it():
    model = hr.load(llama().SerializeToString(), state="auto")
    model.run(tokens(model, 0, 300))
    before = model.session["past_key_values.0.key"]

    present = model.run(tokens(model, 300, 1), ["present.0.key"], session=model.session.copy())
    assert_same(present["present.0.key"][:, :, :300], before)


ATTEND = "scores = MatMul(x, turned)  weights = Softmax(scores)  y = MatMul(weights, {})"
TURN = "turned = Transpose<perm = [0, 2, 1]>({})"


@pytest.mark.parametrize(
    "reader",
    [
        "y = Neg(longer)",
        "y = Neg(cache)",
        f"{TURN.format('longer')} {ATTEND.format('longer')}",
        f"{TURN.format('cache')} {ATTEND.format('cache')}",
        f"{TURN.format('added')} {ATTEND.format('added')}",
        f"late = Slice(longer, one, far, one) {TURN.format('late')} {ATTEND.format('late')}",
        f"rev = Slice(longer, far, near, one, minus) {TURN.format('rev')} {ATTEND.format('rev')}",
        f"{TURN.format('added')} {ATTEND.format('added').replace('(x,', '(longer,')}",
    ],
)
def test_any_reader_sees_the_shared_positions(reader):
    graph = f"""
        g (float[2, new, 8] x, float[2, past, 8] cache) => (longer, y)
        <int64[1] one = {{1}}, int64[1] minus = {{-1}}, int64[1] far = {{999}},
         int64[1] near = {{-999}}> {{
          added = Neg(x)
          longer = Concat<axis = 1>(cache, added)
          {reader}
        }}
    """
    model, plain = load(graph, state={"cache": "longer"}), load(graph)
    inputs = {"x": Random().floats(2, 1, 8), "cache": Random().floats(2, 300, 8)}

    model.session["cache"] = inputs["cache"]
    assert_same(model.run({"x": inputs["x"]})["y"], plain.run(inputs)["y"])


@pytest.mark.parametrize(
    "update",
    ["Concat<axis = 0>(cache, cache)", "Concat<axis = 1>(cache, cache)", "Neg(cache)"],
)
def test_another_model_may_change_a_shared_cache_in_any_way(update):
    append = "g (float[a, b] x, float[a, c] cache) => (next) { next = Concat<axis = 1>(cache, x) }"
    other = f"g (float[a, c] cache) => (next) {{ next = {update} }}"

    session = hr.Session()
    session["cache"] = Random().floats(2, 300)
    load(append, state={"cache": "next"}).run({"x": [[1], [2]]}, session=session)
    before = session["cache"]

    load(other, state={"cache": "next"}).run({}, session=(copy := session.copy()))
    assert_same(copy["cache"], load(other).run({"cache": before})["next"])
    assert_same(session["cache"], before)


MEASURE = """
import sys
import numpy as np
import headrace as hr
sys.path += sys.argv[1:]
from decoders import CACHING, tokens
from footprint import mebibytes

for kind in ["grouped", "float16", "concatenated"]:
    model = hr.load(CACHING[kind]().SerializeToString(), state="auto")
    model.run(tokens(model, 0, 1, batch=8))
    for name, array in dict(model.session).items():
        model.session[name] = array.repeat(2000, axis=2)
    step = tokens(model, 2000, 1, batch=8)
    model.run(step, session=model.session.copy())

    before = mebibytes("VmRSS")
    copies = [model.session.copy() for _ in range(10)]
    model.run_many([step] * 5, sessions=copies[:5])
    for copy in copies[5:]:
        model.run(step, session=copy)
    added = (mebibytes("VmRSS") - before) * 2**20
    print(added / sum(array.nbytes for array in model.session.values()))
"""


def test_ten_copies_that_have_each_stepped_take_far_less_than_ten_caches(pytestconfig):
    """These heads are so narrow that the pages at their ends count for much."""
    shares = run_python("-c", MEASURE, *pytestconfig.getini("pythonpath")).split()
    assert max(map(float, shares)) < 3, shares
