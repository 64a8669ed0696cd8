"""The background job that executes and grades trials."""
