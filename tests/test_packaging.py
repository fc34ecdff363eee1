import shutil
import subprocess
import sys
import zipfile

from tests.support.processes import ROOT


def test_the_wheel_holds_both_packages_and_nothing_else(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "*.egg-info", "__pycache__", "build", "results"))
    command = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source]
    subprocess.run(command, check=True, capture_output=True, timeout=300)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
    modules = [
        *source.glob("haizead/**/*.py"),
        *source.glob("haizead/**/*.xml"),
        *source.glob("haizead/**/*.sh"),
        *source.glob("haizead/pages/*.*"),
        *source.glob("client/haizea/**/*.py"),
    ]
    assert packed == {str(path.relative_to(source)).removeprefix("client/") for path in modules} | {
        "haizea/py.typed",
        "haizead/py.typed",
    }
