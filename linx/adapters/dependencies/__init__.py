"""The user's installed dependencies, and a worktree's own.

An editable install, a script's first line, `npm link` and PYTHONPATH all hold the path of the
user's folder. A check in a worktree that follows one of them tests the wrong code. This package
finds such paths by reading files, and gives the worktree copies that lead to its own files.

- `local.py`: `LocalDependencies`, the port. Start there.
- `copies.py`: the same port in the sandbox, where a worktree has the project's path and plain
  copies will do.
- `paths.py`: `PathMap` moves paths, in a variable or a file, from one folder to another.
- `python.py`: virtual environments, what is installed in them, and copies that run elsewhere.
- `node.py`: the links in a `node_modules`.
- `manifests.py`: whether what a manifest asks for is installed, and the command that installs it.
- `guard.py`: puts back what a worker pointed at its worktree.
"""
