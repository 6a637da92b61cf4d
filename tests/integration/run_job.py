"""Does a client's job, and saves its results with what tells which engine computed them."""

import pickle
import sys
from pathlib import Path

import onnxruntime

from client_jobs import CLIENTS

client, folder, destination = sys.argv[1:]
calls = []
run = onnxruntime.InferenceSession.run


def run_and_count(*arguments, **options):
    calls.append(None)
    return run(*arguments, **options)


onnxruntime.InferenceSession.run = run_and_count
results = CLIENTS[client](Path(folder))()
libraries = Path("/proc/self/maps").read_text()
Path(destination).write_bytes(pickle.dumps((results, len(calls), libraries)))
