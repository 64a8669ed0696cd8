"""The program that runs inside a sandbox.

The host sends this package as a zip archive, so it may import only itself and the standard library (and PIL,
lazily, to read images). An operation takes JSON arguments and files, and returns a JSON body and files.

The agent and the judge read the bodies and the error messages. Changing their text changes the evaluation.
"""
