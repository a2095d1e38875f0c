"""One module for each file format. `sources.registry` lists them, and says how to add one.

The registry imports every module here, and a worker process imports the one that it runs. So a module imports its
third-party library inside the function that uses it, and never imports numba.
"""
