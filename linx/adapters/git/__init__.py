"""Snapshots, checkpoints, worktrees and merges of a workspace's files: `ports/tree.py`.

`trees.LocalTrees` opens a workspace. Under git it is a `repository.GitRepository`. Without git it
is a `trees.PlainFolder`, which sees what changed but can restore nothing. A GitRepository lends
each parallel worker a `repository.GitWorktree`.

A snapshot is a git tree. It is made in a git directory of linx's own, in the linx home, so the
user's index, branches and settings play no part. GitRepository runs each of these in a thread:

- `index` takes snapshots of one folder, and `pipes` keeps a named pipe from stalling one.
- `objects` compares and merges them, and copies them to the user's repository for a checkpoint,
  which is a ref under `refs/linx/`.
- `landing` writes the difference between two snapshots into a folder.
- `swaps` shows other files in a folder for a moment, with a journal that outlives a kill.
- `ignored` lists the files that no snapshot holds, and tells an install from an edit by hand.
- `commits` reads the user's branch, and commits one difference to it, if need be line by line.
- `commit_hooks` stages a worktree's change for the repository's hooks, which the caller runs.

`branches.GitBranch` is a GitRepository for `--branch`: its folder is linx's own, and follows a ref.

`turns.GitTurnRepository` is the same for a Session's `/undo`. It has an index and objects of its
own, takes in no secrets file, and writes nothing to the user's repository.

On a cluster, `run_remote` carries a run as a chain of commits, and `work_folders` has a worker's
copies of repos.

`clone` fetches from and pushes to a forge, and `contents` reads what snapshots and commits hold.

`git` runs the program itself, with hooks switched off.
"""
