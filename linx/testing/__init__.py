"""Contract suites, to run with pytest on an adapter of your own.

`pod.py` holds a Pod to the promises of its port. linx's own Pods pass the same tests.
"""
