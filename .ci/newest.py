"""Print the path of the newest CPython on this machine: on the PATH, or among pyenv's."""

import os
import subprocess
from pathlib import Path

ASK = "import sys, venv, ensurepip, sqlite3; print(*sys.version_info[:3])"

pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
folders = [*map(Path, os.get_exec_path()), *pyenv.glob("versions/3.1*/bin")]
found = []
for path in sorted({path for folder in folders for path in folder.glob("python3.[0-9][0-9]")}):
    answer = subprocess.run([path, "-c", ASK], capture_output=True, text=True)  # noqa: S603
    if answer.returncode == 0:
        found.append((tuple(map(int, answer.stdout.split())), path))
print(max(found)[1])
