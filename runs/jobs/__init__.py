"""Background job infrastructure: the django-q2 cluster, leases and worker heartbeats."""
