import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[3]


def test_the_page_is_what_the_docstrings_give():
    page = subprocess.check_output([sys.executable, ROOT / "scripts/reference.py"], text=True)
    assert page == (ROOT / "docs/reference.md").read_text(), "scripts/reference.py says what to run"
