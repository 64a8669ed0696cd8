"""Model clients, with retries, rate limits and budgets. Independent of Django and of tasks."""
