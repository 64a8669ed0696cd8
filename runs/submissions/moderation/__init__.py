"""The import report, and the moderation actions: publish, withdraw, replace, merge and discard."""
