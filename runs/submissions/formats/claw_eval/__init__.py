"""The official harness's output: traces, snapshots and batch results."""
