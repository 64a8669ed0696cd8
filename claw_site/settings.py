"""Settings come from the environment; docs/operations.md lists the variables."""

import os
from datetime import timedelta
from pathlib import Path
from typing import Any

import dj_database_url
import django_stubs_ext

from claw_site.data_directory import get_or_create_data_directory, get_or_create_secret_key

django_stubs_ext.monkeypatch()

VERSION = "0.2.0"
DATA_DIRECTORY = get_or_create_data_directory()
_PACKAGE_DIRECTORY = Path(__file__).resolve().parent
# A wheel carries these three directories inside the package.
_ASSETS_DIRECTORY = (
    _PACKAGE_DIRECTORY if (_PACKAGE_DIRECTORY / "templates").is_dir() else _PACKAGE_DIRECTORY.parent
)
FIXTURES_DIRECTORY = _ASSETS_DIRECTORY / "fixtures"

DEBUG = os.environ.get("CLAWBOARD_DEBUG") == "1"
SECRET_KEY = os.environ.get("CLAWBOARD_SECRET_KEY") or get_or_create_secret_key(DATA_DIRECTORY)
PUBLIC_HOST = os.environ.get("CLAWBOARD_HOST", "")
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]"]
if PUBLIC_HOST:
    # A public site runs behind one proxy, which terminates TLS and sets the X-Forwarded headers.
    ALLOWED_HOSTS.append(PUBLIC_HOST.partition(":")[0])
    CSRF_TRUSTED_ORIGINS = [f"https://{PUBLIC_HOST}"]
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_REDIRECT_EXEMPT = [r"^health/$"]
    SECURE_HSTS_SECONDS = 365 * 86400
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
    AXES_CLIENT_IP_CALLABLE = "claw_site.server.get_client_ip"

INSTALLED_APPS = [
    "claw_site",
    "claw_site.accounts",
    "claw_site.leaderboard",
    "claw_site.reviews",
    "runs",
    "runs.submissions",
    "runs.viewer",
    "tasks_app",
    "django.contrib.admin.apps.SimpleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "axes",
    "django_filters",
    "django_q",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "rest_framework",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "django.middleware.gzip.GZipMiddleware",
    "csp.middleware.CSPMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "claw_site.permissions.RoleMiddleware",
    "runs.submissions.middleware.MergedRunRedirectMiddleware",
    "axes.middleware.AxesMiddleware",
]
ROOT_URLCONF = "claw_site.urls"
TEMPLATES: list[dict[str, Any]] = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_ASSETS_DIRECTORY / "templates"],
        "OPTIONS": {
            "loaders": [
                (
                    "django.template.loaders.cached.Loader",
                    ["claw_site.template_loader.Loader", "django.template.loaders.app_directories.Loader"],
                )
            ],
            "builtins": ["claw_site.template_filters", "django.templatetags.static"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "claw_site.permissions.build_roles_context",
            ],
        },
    }
]
USE_I18N = False
TIME_ZONE = "UTC"

DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
_SQLITE = {
    "ENGINE": "django.db.backends.sqlite3",
    "NAME": DATA_DIRECTORY / "clawboard.sqlite3",
    "CONN_MAX_AGE": None,
}
_URL = os.environ.get("DATABASE_URL")
DATABASES: dict[str, Any] = {
    "default": dj_database_url.parse(_URL, conn_max_age=60, conn_health_checks=True) if _URL else _SQLITE
}
if "sqlite" in DATABASES["default"]["ENGINE"]:
    DATABASES["default"]["OPTIONS"] = {
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL",
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
    }

STORAGES: dict[str, Any] = {
    "default": {
        "BACKEND": "tasks_app.blobs.AtomicStorage",
        "OPTIONS": {"location": DATA_DIRECTORY / "evidence", "allow_overwrite": True},
    },
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}
if _BUCKET := os.environ.get("CLAWBOARD_S3_BUCKET"):
    STORAGES["default"] = {
        "BACKEND": "storages.backends.s3.S3Storage",
        # By default an opened file is buffered entirely in memory, and an upload can be gigabytes.
        "OPTIONS": {"bucket_name": _BUCKET, "max_memory_size": 16 << 20},
    }
STATIC_URL = "/static/"
STATICFILES_DIRS = [_ASSETS_DIRECTORY / "static"]
WHITENOISE_USE_FINDERS = True

AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword")
]
LOGIN_URL = "login"
LOGIN_REDIRECT_URL = LOGOUT_REDIRECT_URL = "/"
AXES_FAILURE_LIMIT = 10
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_RESET_ON_SUCCESS = True
AXES_VERBOSE = False
AXES_LOCKOUT_TEMPLATE = "registration/locked_out.html"
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'self'"],
        "img-src": ["'self'", "data:", "blob:"],
        "object-src": ["'none'"],
        "base-uri": ["'none'"],
        "form-action": ["'self'"],
        "frame-ancestors": ["'none'"],
    }
}

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "claw_site.accounts.authentication.TokenAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["claw_site.permissions.RolePermission"],
    "DEFAULT_PARSER_CLASSES": [
        "runs.web.parsers.StrictJsonParser",
        "rest_framework.parsers.FormParser",
        "rest_framework.parsers.MultiPartParser",
    ],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_FILTER_BACKENDS": ["django_filters.rest_framework.DjangoFilterBackend"],
    "DEFAULT_PAGINATION_CLASS": "runs.web.pagination.DefaultPagination",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "PAGE_SIZE": 50,
    "EXCEPTION_HANDLER": "runs.web.api_views.handle_api_exception",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Clawboard API",
    "VERSION": "1",
    "SERVE_INCLUDE_SCHEMA": False,
    "POSTPROCESSING_HOOKS": [],
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
}

# Each module implements the job protocol of runs.jobs.
JOB_MODULES = ["runs.execution.job", "runs.submissions.job", "claw_site.reviews.judge_studies.job"]
_YEAR = 365 * 86400
Q_CLUSTER = {
    "name": "clawboard",
    "orm": "default",
    "broker_class": "runs.jobs.broker.RetryingBroker",
    "workers": len(JOB_MODULES),
    "queue_limit": 1,
    "poll": 0.1,
    # Jobs enforce their own deadlines, and runs.jobs.cluster replaces a cluster that has lost a process.
    "timeout": _YEAR,
    "retry": _YEAR + 60,
    "recycle": 10**9,
    "ack_failures": True,
    "save_limit": -1,
    "scheduler": False,
    "daemonize_workers": False,
    "log_level": "WARNING",
}
BACKOFF_SECONDS = 1.0
FAULT_DELAY_SCALE = 1.0

# runs.viewer.extensions documents the extension points and their arguments.
VIEWER_EXTENSIONS = {
    "head": ["claw_site.reviews.audit.viewer_extensions.render_audit_assets"],
    "score_panel": ["claw_site.reviews.audit.viewer_extensions.render_review_panel"],
    "verdict_actions": ["claw_site.reviews.audit.viewer_extensions.render_change_action"],
    "item_actions": ["claw_site.reviews.audit.viewer_extensions.render_flag_action"],
    "shortcuts": ["claw_site.reviews.audit.viewer_extensions.render_audit_shortcuts"],
}

# Lookups from a trial to the work of auditors and annotators. If any is not null, the run cannot be discarded.
TRIAL_REVIEW_LOOKUPS = ["reviews", "items__labels__score"]

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(name)s %(message)s"}},
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["console"], "level": os.environ.get("CLAWBOARD_LOG_LEVEL", "WARNING").upper()},
    "loggers": {"django.request": {"level": "ERROR"}},
}
