"""Corrupt saved and pickled models at random, and load and use them.

A file must raise ValueError or give a model that works. A pickle's records are validated
separately, so its model may raise any exception. Neither may crash or hang.
Each case is determined by its seed: `--seed N --cases 1` reproduces one.
"""

import argparse
import faulthandler
import json
import multiprocessing
import pickle
import random
import sys
import tempfile
import time
import traceback
import warnings
import zlib
from collections import Counter
from contextlib import suppress
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np

import sapwood
from sapwood._data.table import Table
from sapwood._persistence.container import read_file, write_file

MODELS = sorted(Path(__file__).parents[1].glob("tests/persistence/models/*/*.sapwood"))
CASE_TIMEOUT_SECONDS = 120

INTEGERS = [-(2**63), -(2**31), -3, -2, -1, 0, 1, 2, 3, 255, 2**24, 10**9, 2**31 - 1, 2**31, 2**62]
FLOATS = [np.nan, np.inf, -np.inf, 0.0, -0.0, 5e-324, 1e-300, 0.5, -1.0, 1e18, 1e308, -1e308]
STRINGS = ["", "\0", "\ud800", "|O", "<f4", "<i8", "<U1", "<M8[D]", "date", "datetime", "category"]
SCALARS = [None, True, False, 2**80, *INTEGERS, *FLOATS, *STRINGS]


def list_entries(root):
    """Return a (container, key) pair for every value within a model or a JSON document."""
    entries, stack = [], [root]
    while stack:
        item = stack.pop()
        if is_dataclass(item):
            item, keys = vars(item), [field.name for field in fields(item)]
        elif isinstance(item, dict):
            keys = list(item)
        elif isinstance(item, list | tuple):
            keys = range(len(item))
        else:
            continue
        entries += [] if isinstance(item, tuple) else [(item, key) for key in keys]
        stack += [item[key] for key in keys]
    return entries


def corrupt_array(rng, array):
    array = np.array(array, ndmin=1)
    flat, action = array.reshape(-1), rng.random()
    if action < 0.15 or not array.size or array.dtype.kind not in "biuf":
        return rng.choice(
            [array[1:], array[:0], array[::-1], array[None], array.T, array.repeat(2, axis=-1)]
        )
    if action < 0.2:
        return array.astype(rng.choice(["?", "u1", "i4", "i8", "f4", ">f8", object]))
    start = rng.randrange(flat.size)
    span = slice(start, start + rng.choice([1, 1, 1, 2, flat.size]))
    plausible = [flat[rng.randrange(flat.size)], flat[start] + 1, rng.randrange(flat.size + 2)]
    extreme = FLOATS if array.dtype.kind == "f" else INTEGERS
    invalid = rng.choice(plausible if action < 0.7 else extreme)
    flat[span] = np.array(invalid).astype(array.dtype)
    return array


def corrupt_entry(rng, root):
    """Change one value within `root`."""
    entries = list_entries(root)
    arrays = [(parent, key) for parent, key in entries if isinstance(parent[key], np.ndarray)]
    parent, key = rng.choice(arrays if arrays and rng.random() < 0.8 else entries)
    value, action = parent[key], rng.random()
    if isinstance(value, np.ndarray) and action < 0.95:
        parent[key] = corrupt_array(rng, value)
    elif isinstance(value, list | tuple) and action < 0.5:
        parent[key] = rng.choice([value[1:], value[::-1], value[:0], value + value[:1]])
    elif type(value) is int and action < 0.5:
        parent[key] = value + rng.choice([-1, 1])
    elif action < 0.8:
        parent[key] = rng.choice(SCALARS)
    else:
        other, other_key = rng.choice(entries)
        if not is_dataclass(other[other_key]):
            parent[key] = pickle.loads(pickle.dumps(other[other_key]))


def make_corrupted_model(rng, source):
    model = sapwood.load(source)
    state = model.__getstate__()
    fitted = {name: item for name, item in state.items() if name.endswith("_")}
    for _ in range(rng.choice([1, 1, 2, 4])):
        with suppress(ValueError, TypeError):  # An earlier mutation can make copying fail.
            corrupt_entry(rng, fitted)
    model.__getstate__ = lambda: state | fitted  # Both `save` and pickle store this, unchecked.
    return model


def corrupt_state(rng, source, path):
    with suppress(TypeError):  # `save` rejects some values, which leaves an empty file.
        path.write_bytes(b"")
        make_corrupted_model(rng, source).save(path)


def corrupt_header(rng, source, path):
    _, header, data = read_file(source)
    document = json.loads(header)
    for _ in range(rng.choice([1, 1, 2])):
        if rng.random() < 0.2:
            parent, key = rng.choice(list_entries(document))
            del parent[key]
        else:
            corrupt_entry(rng, document)
        if not document:
            break
    write_file(path, json.dumps(document).encode(), [data])


def corrupt_bytes(rng, source, path):
    content = bytearray(source.read_bytes()[:-4])
    for _ in range(rng.choice([1, 1, 2, 8])):
        content[rng.randrange(len(content))] ^= rng.choice([1, 2, 4, 16, 64, 128, 255])
    path.write_bytes(content + zlib.crc32(content).to_bytes(4, "little"))


def list_operations(rng, model):
    """Return calls that together read every part of a model."""
    features = model.schema_.features
    codes = [[*range(len(item.levels)), np.nan] if item.has_levels else None for item in features]
    values = [np.nan, np.nan, np.inf, -np.inf, 0, 1, 3.5, 7, 1e15]
    rows = np.array([[rng.choice(item or values) for item in codes] for _ in range(30)], float)
    table = Table(rows, [feature.n_levels for feature in features])
    row = [rng.choice([*feature.levels, None]) for feature in features]
    return [
        lambda: model.predict(table),
        lambda: model.decision_path(table),
        lambda: getattr(model, "predict_proba", model.apply)(table),
        lambda: model.predict_one(row),
        lambda: str(model.explain(row)),
        lambda: (model.feature_importances_, model.get_depth()),
        lambda: (model.to_text(), str(model.rules())),
        lambda: pickle.dumps(model),
        lambda: run_export(rng, model),
    ]


def run_export(rng, model):
    with suppress(ValueError):  # An export may reject a model.
        rng.choice([model.to_dict, model.to_dot, model.to_onnx, lambda: model.to_sql("duckdb")])()


def fuzz_file(rng, source, path):
    rng.choice([corrupt_state, corrupt_header, corrupt_bytes])(rng, source, path)
    try:
        model = sapwood.load(path)
    except ValueError:
        return "files rejected"
    for operation in list_operations(rng, model):
        operation()
    return "files loaded"


def fuzz_pickle(rng, source, path):
    try:
        model = pickle.loads(pickle.dumps(make_corrupted_model(rng, source)))
    except ValueError:
        return "pickles rejected"
    with suppress(Exception):
        for operation in list_operations(rng, model):
            with suppress(Exception):
                operation()
    return "pickles loaded"


def run_cases(models, seeds, seconds, current_seed):
    """Run cases for at most `seconds`, and print the first failure of each kind."""
    faulthandler.enable()
    warnings.simplefilter("ignore")
    deadline, outcomes, failures = time.monotonic() + seconds, Counter(), Counter()
    with tempfile.TemporaryDirectory() as directory:
        for current_seed.value in seeds:
            if time.monotonic() > deadline:
                break
            faulthandler.dump_traceback_later(CASE_TIMEOUT_SECONDS, exit=True)
            rng = random.Random(current_seed.value)
            fuzz_case = rng.choice([fuzz_file, fuzz_file, fuzz_pickle])
            try:
                outcomes[fuzz_case(rng, rng.choice(models), Path(directory, "model"))] += 1
            except Exception as error:
                kind = type(error), *traceback.extract_tb(error.__traceback__)[-1][:2]
                if not failures[kind]:
                    print(f"Seed {current_seed.value}:\n{traceback.format_exc(-3)}", flush=True)
                failures[kind] += 1
    faulthandler.cancel_dump_traceback_later()
    print(*(f"{n} {outcome}" for outcome, n in sorted(outcomes.items())), sep=", ")
    print(f"{failures.total()} failures of {len(failures)} kinds")
    current_seed.value = -1
    sys.exit(bool(failures))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, default=MODELS, help="files to corrupt")
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=0, help="the first case's seed")
    parser.add_argument("--cases", type=int, default=2**62)
    options = parser.parse_args()
    # The cases run in a child process, so that the parent can report the seed of a crash.
    current_seed = multiprocessing.RawValue("q")
    seeds = range(options.seed, options.seed + options.cases)
    arguments = options.models, seeds, options.seconds, current_seed
    child = multiprocessing.Process(target=run_cases, args=arguments)
    child.start()
    child.join()
    if current_seed.value >= 0:
        print(f"Seed {current_seed.value} crashed or hung.")
    return int(child.exitcode != 0)


if __name__ == "__main__":
    sys.exit(main())
