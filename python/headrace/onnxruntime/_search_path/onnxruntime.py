"""What `import onnxruntime` finds in a child of a process that has installed the redirect.

An import gives whatever is in `sys.modules` once the module has run, and this puts another there.
"""

import importlib
import importlib.util
import sys
import warnings
from pathlib import Path

if importlib.util.find_spec("headrace"):
    from headrace.onnxruntime._redirect import redirect_imports

    redirect_imports()
else:
    # The child is a program of another environment, which has only inherited the variable.
    warnings.warn(f"{sys.executable} lacks Headrace, so it is not redirected", stacklevel=2)
    sys.path[:] = [entry for entry in sys.path if Path(entry) != Path(__file__).parent]
    del sys.modules[__name__]
    importlib.import_module(__name__)
