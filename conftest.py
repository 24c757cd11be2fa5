import os

# KeOps prints what it compiles, which would fail the docstrings' examples.
os.environ["KEOPS_VERBOSE"] = os.environ["PYKEOPS_VERBOSE"] = "0"
