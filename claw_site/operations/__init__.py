"""Site maintenance: diagnostics, health status, backups, integrity checks and secret purging."""
