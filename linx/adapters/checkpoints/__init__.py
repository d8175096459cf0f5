"""What `/undo` keeps, under `$LINX_HOME/checkpoints/`: `ports/checkpoints.py`.

Each workspace has a folder there. `store.FileCheckpointStore` keeps a log for each Session in it,
and deletes what is old. The logs name snapshots, which are of one of two kinds:

- Under git they are git trees of the whole workspace, made by `adapters/git/turns.py`.
- Without git, `single_files.CopiedFiles` copies each file that the built-in agent edits.
"""
