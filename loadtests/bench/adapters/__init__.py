"""A module for each contender, with two asynchronous context managers.

`serve(job)` starts the server and yields its address as a string. `connect(job, address)` runs in
another process and yields a driver from `meter`. `job.options` selects a configuration.
"""
