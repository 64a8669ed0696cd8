"""The production settings, with a temporary data directory and shorter delays."""

import atexit
import os
import shutil
import tempfile

os.environ["CLAWBOARD_HOME"] = tempfile.mkdtemp(prefix="clawboard-test-")
atexit.register(shutil.rmtree, os.environ["CLAWBOARD_HOME"], ignore_errors=True)

from claw_site.settings import *  # noqa: F403
from claw_site.settings import DATA_DIRECTORY, DATABASES

if "sqlite" in DATABASES["default"]["ENGINE"]:
    DATABASES["default"]["TEST"] = {"NAME": DATA_DIRECTORY / "test.sqlite3"}
DATABASES["default"]["CONN_MAX_AGE"] = 0
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
BACKOFF_SECONDS = 0.001
FAULT_DELAY_SCALE = 0.001
