"""Run pages and the REST API, with pagination and CSV export."""
