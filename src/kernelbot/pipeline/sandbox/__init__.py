"""Runs the pipeline in a child process or a container: `request.json` in, `reply.json` out."""
