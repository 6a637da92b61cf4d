import os

# ONNX Runtime reads this when it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# The environment is installed without bytecode, and Ray's many processes would each compile it.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
