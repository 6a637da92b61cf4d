#!/usr/bin/env python3
"""A wheel's `headrace` script. It becomes the program that lies in the package."""

import os
import signal
import sys
from importlib.util import find_spec
from pathlib import Path

# Importing the package would load NumPy, which takes longer than most commands.
module = find_spec("headrace")
if module is None or module.submodule_search_locations is None:
    sys.exit("headrace: its Python package is not installed")

# An editable install keeps the sources and the built files in different folders.
for folder in module.submodule_search_locations:
    if (program := Path(folder, "bin", "headrace")).is_file():
        # Python ignores this signal, and the program would inherit that.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execv(program, ["headrace", *sys.argv[1:]])

sys.exit("headrace: its Python package lacks the program")
