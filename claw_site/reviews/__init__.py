"""Human review of gradings: the audit queue, annotation and judge studies."""
