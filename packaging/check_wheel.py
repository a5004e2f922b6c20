"""Build the wheel, install it outside the checkout, and open the window and train from there.

    .venv/bin/python packaging/check_wheel.py

The dependencies are this environment's, so that torch is not installed a second time. So it
also checks that every package the code imports is declared.
"""

import ast
import os
import re
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
WINDOW = """
from engine.folders import ASSETS
from studio.pages import PAGES
from studio.window.application import open_window

window = open_window()
for name in PAGES:
    window.show_page(name).grab()
window.session.shutdown()
assert window.failure_dialog is None
print(ASSETS)
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name).resolve()
        site = scratch / "site"
        settings = {
            "PYTHONPATH": str(site),
            "TRANSFORMER_STUDIO_HOME": str(scratch / "home"),
            "QT_QPA_PLATFORM": "offscreen",
        }

        def python(*arguments: str | Path) -> str:
            command = [sys.executable, *map(str, arguments)]
            return subprocess.check_output(
                command, cwd=scratch, env=os.environ | settings, text=True
            ).strip()

        python("-m", "pip", "wheel", "--no-deps", ROOT)
        python("-m", "pip", "install", "--no-deps", "--target", site, *scratch.glob("*.whl"))
        top = {path.name for path in site.iterdir() if path.suffix != ".dist-info"}
        assert top == {"bin", "engine", "studio"}, f"The wheel installs {top}."

        undeclared = _imported(site) - _declared(site)
        assert not undeclared, f"pyproject.toml does not ask for {undeclared}."

        assets = Path(python("-c", WINDOW))
        assert assets.is_relative_to(site), f"The window read its assets from {assets}."
        missing = _files(ROOT / "assets") - _files(assets)
        assert not missing, f"The wheel lacks {missing}."

        program = site / "bin" / "transformer-studio"
        python(program, "train", "gpt-tiny", "--out", "run", "--set", "train.steps=3")
        assert python(program, "generate", "run", "ROMEO:", "--max-tokens", "20")
    print("The wheel installs, opens the window, trains and generates.")


def _imported(site: Path) -> set[str]:
    """The distributions whose packages the wheel's code imports."""
    owners = metadata.packages_distributions()
    nodes = [node for file in site.rglob("*.py") for node in ast.walk(ast.parse(file.read_bytes()))]
    modules = [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [one.name for node in nodes if isinstance(node, ast.Import) for one in node.names]
    packages = {module.partition(".")[0] for module in modules}
    packages -= {"engine", "studio", *sys.stdlib_module_names}
    return {_canonical(owners[package][0]) for package in packages}


def _declared(site: Path) -> set[str]:
    """Those that users get, with the `export` extra."""
    (wheel,) = metadata.distributions(path=[str(site)])
    wanted = [line for line in wheel.requires or [] if ";" not in line or "'export'" in line]
    return {_canonical(re.split(r"[^\w.-]", line)[0]) for line in wanted}


def _canonical(name: str) -> str:
    return name.lower().replace("_", "-")


def _files(folder: Path) -> set[Path]:
    return {path.relative_to(folder) for path in folder.rglob("[!.]*") if path.is_file()}


if __name__ == "__main__":
    main()
