"""From a Minari id to a folder on this machine."""

import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from minari.storage import get_dataset_path
from minari.storage.remotes import get_cloud_storage

from spa_ray.errors import UserError


def find_or_download(dataset_id: str) -> Path:
    """Return the folder that holds the dataset's metadata.json."""
    home = get_dataset_path(dataset_id)
    if not (home / "data/metadata.json").is_file():
        print(f"Downloading {dataset_id} to {home} ...", file=sys.stderr)
        try:
            _download(dataset_id, home)
        except Exception as error:  # Each kind of remote has errors of its own.
            cause = (str(error).strip() or type(error).__name__).splitlines()[0]
            raise UserError(
                f"The dataset {dataset_id} is not in {get_dataset_path()}, and cannot be downloaded ({cause}). "
                f"Check the id with `minari list remote`, or run `minari download {dataset_id}` where the network "
                "allows and copy its folder."
            ) from error
    return home / "data"


def _download(dataset_id: str, home: Path) -> None:
    """Move the files into place only when all have come, so that half a download never passes for a dataset."""
    with tempfile.TemporaryDirectory(dir=get_dataset_path(), prefix=".download-") as scratch:
        get_cloud_storage().download_dataset(dataset_id, Path(scratch))
        if (fetched := Path(scratch, dataset_id, "data")).is_dir():
            home.mkdir(parents=True, exist_ok=True)
            with suppress(OSError):  # Another trial may have been quicker.
                fetched.rename(home / "data")
    if not (home / "data/metadata.json").is_file():
        raise FileNotFoundError("the server has no such dataset")
