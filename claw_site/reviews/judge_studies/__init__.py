"""Judge studies, which measure the faults that a judge misses when it reads only the transcript."""
