"""Import, moderation and export of results that were produced elsewhere."""
