"""Install conda-forge's Python for Windows into a folder, on any platform."""

import asyncio
import tempfile
from pathlib import Path
from typing import Never

from vlmconvert.core.worker_messages import Emit

PYTHON = "3.11"


def install_python(folder: Path, emit: Emit[Never]) -> None:
    with tempfile.TemporaryDirectory(dir=folder.parent) as downloads:
        asyncio.run(_install(folder, Path(downloads)))


async def _install(folder: Path, downloads: Path) -> None:
    import rattler

    windows = rattler.GenericVirtualPackage(
        rattler.PackageName("__win"), rattler.Version("10"), rattler.BuildString("0")
    )
    records = await rattler.solve(
        ["conda-forge"],
        [f"python={PYTHON}"],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        platforms=["win-64", "noarch"],
        virtual_packages=[windows],
    )
    await rattler.install(
        records, folder, cache_dir=downloads / "packages", platform=rattler.Subdir("win-64"), show_progress=False
    )
