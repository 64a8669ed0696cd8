"""The Django project: settings, URLs, permissions and the command line."""
