"""A decoder's steps and prompts, and many sessions' steps, in 4 bits."""

import statistics
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from transformers import AutoTokenizer

import headrace as hr
from generators import Generator, Headrace, LlamaCpp, Logits, loaders
from measure import print_table, seconds_of, speedup, speedup_over_fastest, wait_until_idle

PROMPT = 512
SESSIONS = 16
STEPS_PER_TURN = 8

Times = dict[str, list[float]]


@cache
def real_tokens(folder: Path) -> list[int]:
    """Of Python's language reference, which comes with the interpreter."""
    text = " ".join(" ".join(topics[name] for name in ("execmodel", "objects", "types")).split())
    return list(AutoTokenizer.from_pretrained(folder / "int4").encode(text, verbose=False))


def check_agreement(logits: Mapping[str, Logits]) -> None:
    """Each format rounds the weights in its own way, so this only finds an engine that is set up
    wrongly."""
    for name, theirs in logits.items():
        if not (correlation := np.corrcoef(logits["headrace"], theirs)[0, 1]) > 0.7:
            raise SystemExit(f"The logits of Headrace and {name} correlate by {correlation:.2f}.")


def in_turns(turns: Mapping[str, Callable[[], float]], rounds: int) -> Times:
    names = list(turns)
    times: Times = {name: [] for name in names}
    for _ in range(rounds):
        for name in names:
            wait_until_idle()
            times[name].append(turns[name]())
        names.append(names.pop(0))
    return times


def time_steps(step: Callable[[], object]) -> float:
    """Each is at a new length. The first finds its workers asleep, and is left out."""
    return statistics.median([seconds_of(step) for _ in range(STEPS_PER_TURN)][1:])


def time_prompt(generator: Generator, tokens: list[int]) -> float:
    generator.reset()
    return seconds_of(partial(generator.append, tokens))


def bandwidth(threads: int) -> float:
    """The most bytes a second at which so many threads read an array that fits no cache."""
    parts = [np.ones(1 << 26, np.int32) for _ in range(threads)]
    with ThreadPoolExecutor(threads) as pool:
        best = min(seconds_of(lambda: list(pool.map(np.max, parts))) for _ in range(7))
    return threads * parts[0].nbytes / best


def bytes_of_step(generator: Headrace) -> float:
    events: list[hr.KernelEvent] = []
    generator.model.run(
        generator.inputs_for([0]), session=generator.sessions[0], observer=events.append
    )
    return sum(event.bytes for event in events)


def cells(times: Times) -> list[str]:
    medians = [f"{statistics.median(seconds) * 1e3:.1f}" for seconds in times.values()]
    return [*medians, speedup_over_fastest(times)]


def step_row(folder: Path, threads: int, rounds: int, length: int, wide_cache: bool) -> list[str]:
    generators = {name: load(folder, threads) for name, load in loaders(wide_cache).items()}
    prompt = real_tokens(folder)[: length - rounds * STEPS_PER_TURN // 2]
    check_agreement({name: generator.append(prompt) for name, generator in generators.items()})

    steps = {name: partial(x.append, prompt[-1:]) for name, x in generators.items()}
    times = in_turns({name: partial(time_steps, step) for name, step in steps.items()}, rounds)

    ours = generators["headrace"]
    assert isinstance(ours, Headrace)
    share = bytes_of_step(ours) / statistics.median(times["headrace"]) / bandwidth(threads)
    return [*cells(times), f"{share:.0%}"]


def prompt_row(folder: Path, threads: int, rounds: int) -> list[str]:
    tokens = real_tokens(folder)[:PROMPT]
    turns = {
        name: partial(time_prompt, load(folder, threads), tokens)
        for name, load in loaders().items()
    }
    return cells(in_turns(turns, rounds))


def batch_row(folder: Path, threads: int, rounds: int) -> list[str]:
    """The texts have different lengths, of 128 tokens on average."""
    tokens = real_tokens(folder)
    middle = 128 - rounds * STEPS_PER_TURN // 2
    prompts = [tokens[text : middle + 5 * (text - SESSIONS // 2)] for text in range(SESSIONS)]

    batches: dict[str, Headrace | LlamaCpp] = {
        "headrace": Headrace(folder, threads),
        "llama.cpp": LlamaCpp(folder, threads, flash=False, texts=SESSIONS),
        "llama.cpp, flash": LlamaCpp(folder, threads, flash=True, texts=SESSIONS),
    }
    for batch in batches.values():
        batch.reset(SESSIONS)
    check_agreement({name: batch.append_to_each(prompts)[-1] for name, batch in batches.items()})

    alone = Headrace(folder, threads)
    alone.append(tokens[:middle])

    new = [[token] for token in tokens[:SESSIONS]]
    turns = {
        name: partial(time_steps, partial(x.append_to_each, new)) for name, x in batches.items()
    }
    times = in_turns(
        turns | {"alone": lambda: SESSIONS * time_steps(partial(alone.append, new[0]))}, rounds
    )

    over_alone = speedup(times, "alone")
    del times["alone"]
    return [*cells(times), over_alone]


def report(
    title: str,
    heading: list[str],
    row: Callable[[Path, int], list[str]],
    folders: list[Path],
    thread_counts: list[int],
) -> None:
    rows = [
        [folder.name, str(threads), *row(folder, threads)]
        for folder in folders
        for threads in thread_counts
    ]
    print_table(title, [["", "threads", *heading], *rows])


def report_steps(folders: list[Path], threads: list[int], rounds: int) -> None:
    report(
        "A step at 128 cached tokens, median ms (target: 1.2x, or 90% of the bandwidth)",
        [*loaders(), "vs the fastest", "of the bandwidth"],
        partial(step_row, rounds=rounds, length=128, wide_cache=False),
        folders,
        threads,
    )


def report_long_steps(folders: list[Path], threads: list[int], rounds: int) -> None:
    """Only for the first model, since another's prompt would take each engine minutes."""
    report(
        "A step at 4,000 cached tokens of float32, median ms (target: 1.4x, or 90%)",
        [*loaders(), "vs the fastest", "of the bandwidth"],
        partial(step_row, rounds=rounds, length=4000, wide_cache=True),
        folders[:1],
        threads,
    )


def report_prompts(folders: list[Path], threads: list[int], rounds: int) -> None:
    report(
        f"A prompt of {PROMPT} tokens, median ms (target: 1.3x)",
        [*loaders(), "vs the fastest"],
        partial(prompt_row, rounds=min(rounds, 3)),
        folders,
        threads,
    )


def report_batches(folders: list[Path], threads: list[int], rounds: int) -> None:
    report(
        f"A step of {SESSIONS} sessions, median ms (targets: 1x, and 3x)",
        ["headrace", "llama.cpp", "llama.cpp, flash", "vs the faster", "vs one at a time"],
        partial(batch_row, rounds=rounds),
        folders,
        threads,
    )
