"""One file per implementation. A function named after a method takes a case's inputs and returns the call to time.

Putting the data into the implementation's own container happens before that call, and is not timed.
"""
