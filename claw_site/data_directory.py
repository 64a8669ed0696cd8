"""The directory that contains a site's database, blobs and secret key."""

import os
import secrets
from pathlib import Path

import platformdirs
from filelock import FileLock


def get_or_create_data_directory() -> Path:
    """Return `CLAWBOARD_HOME`, or the platform's user data directory. A new one is private to its owner."""
    configured_path = os.environ.get("CLAWBOARD_HOME") or platformdirs.user_data_dir("clawboard")
    data_directory = Path(configured_path).expanduser().resolve()
    data_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    return data_directory


def get_or_create_secret_key(data_directory: Path) -> str:
    """Read Django's SECRET_KEY from `data_directory`, generating it if the file is missing or empty."""
    key_path = data_directory / "secret"
    with FileLock(data_directory / "secret.lock"):
        if not key_path.exists() or key_path.stat().st_size == 0:
            key_path.touch(mode=0o600)
            key_path.write_text(secrets.token_urlsafe(50))
        return key_path.read_text()
