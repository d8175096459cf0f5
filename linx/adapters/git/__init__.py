"""Snapshots, checkpoints, worktrees and merges of a workspace's files: `ports/tree.py`.

`trees.LocalTrees` opens a workspace. Under git it is a `repository.GitRepository`. Without git it
is a `trees.PlainFolder`, which sees what changed but can restore nothing.

A snapshot is a git tree. It is made in a git directory of linx's own, in the linx home, so the
user's index, branches and settings play no part. GitRepository runs each of these in a thread:

- `index` takes snapshots of one folder.
- `objects` compares and merges them, and copies them to the user's repository for a checkpoint,
  which is a ref under `refs/linx/`.
- `landing` writes the difference between two snapshots into a folder.
- `commits` commits one such difference to the user's branch.
- `worktrees` makes and resets the folders of parallel workers.

`git` runs the program itself, with hooks switched off.
"""
