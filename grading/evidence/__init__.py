"""The evidence schema, citations of evidence, and the blob store protocol."""
