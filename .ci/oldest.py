"""Print the lowest version of each required dependency that pyproject.toml admits, as pins."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
for requirement in project["dependencies"]:
    name, version = requirement.split(">=")
    print(f"{name}=={version}")
