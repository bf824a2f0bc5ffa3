"""Does each of the loop's tasks in a child process or a container: `request.json` in, `reply.json` out."""
