"""The leaderboard's pages, and its JSON and CSV responses."""
