"""Finds ptxas."""

import os
import shutil
import sys


def find() -> str | None:
    toolkit = os.path.join(os.environ.get("CUDA_HOME") or "/usr/local/cuda", "bin")
    folders = [*os.get_exec_path(), os.path.dirname(sys.executable), toolkit]
    found = shutil.which("ptxas", path=os.pathsep.join(folders))
    return found and os.path.abspath(found)
