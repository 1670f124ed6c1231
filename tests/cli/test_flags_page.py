import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_page_of_flags_is_current():
    page = subprocess.check_output([sys.executable, ROOT / "scripts/list-flags"], encoding="utf-8")
    assert "| `--max-repeat-time SECONDS` |" in page and "## corpus materialize" in page
    written = (ROOT / "docs/flags.md").read_text(encoding="utf-8")
    assert written == page, "run: scripts/list-flags > docs/flags.md"
