import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import sparkcf
from sparkcf.numerics import code_cache

CALLER = """
from sparkcf.data.callee import STEP
from sparkcf.numerics.compiled import compiled

@compiled
def total():
    return STEP
"""
ASK = "from sparkcf.models.caller import total; print(total(), bool(total.stats.cache_hits))"


def test_compiled_code_is_reused_from_a_zip_at_any_path_until_what_it_imports_changes(tmp_path):
    source = shutil.copytree(
        Path(sparkcf.__file__).parent, tmp_path / "source" / "sparkcf", ignore=shutil.ignore_patterns("__pycache__")
    )
    (source / "models" / "caller.py").write_text(CALLER)

    def run(name, step):
        (source / "data" / "callee.py").write_text(f"STEP = {step}")
        zipped = shutil.make_archive(tmp_path / name, "zip", source.parent)
        environment = {"PYTHONPATH": zipped, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output([sys.executable, "-c", ASK], env=environment, cwd=tmp_path, text=True).strip()

    assert [run("monday", 1), run("tuesday", 1), run("upgraded", 20)] == ["1 False", "1 True", "20 False"]


def test_without_a_home_code_is_kept_in_a_temporary_folder_that_nobody_else_can_write(tmp_path, monkeypatch):
    (tmp_path / "a file").touch()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "a file"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    find = code_cache.folder.__wrapped__
    kept = find()
    assert (find(), kept.parent.parent) == (kept, tmp_path)
    kept.parent.chmod(0o777)
    assert kept.parent not in find().parents
