"""The check of imports must be able to fail."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/check_imports.py"
FILES = {
    "src/lib.rs": "mod a; mod b;\npub use b::B;",
    "src/a.rs": "use crate::{B, b};",
    "src/b.rs": "// use crate::a::A;",
    "docs/architecture.md": "| `manychain` | |  |\n| `manychain::a` | | `manychain::b` |\n"
    "| `manychain::b` | | |\n",
}


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({}, ""),
        ({"src/a.rs": "use crate::B;", "src/b.rs": "fn f() { super::a::g() }"}, "import cycle"),
        ({"src/b.rs": "use manychain_shaders::HMC;"}, "imports `shaders`, which"),
        ({"src/a.rs": ""}, "does not import `manychain::b`"),
    ],
)
def test_faults_are_found(tmp_path: Path, changes: dict[str, str], fault: str) -> None:
    for name, text in (FILES | changes | {"scripts/check.py": SCRIPT.read_text()}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    command = [sys.executable, str(tmp_path / "scripts/check.py")]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, fault in done.stderr) == (int(bool(fault)), True), done.stderr
