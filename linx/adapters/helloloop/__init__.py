"""The loop's files on disk, in the formats of HelloLoop, the tool that it replaces.

- `repo_files` is a repo's `.helloloop/` folder (policy, project, saved plan, status and logs),
  the `.gitignore` that keeps a run's state out of git, and the repo's id.
- `backlog_file` is `backlog.json` in that folder, which people edit while a run writes to it.
- `verify_file` is `.helloagents/verify.yaml`, the repo's own checks.
- `settings` is the user's own `~/.helloloop/settings.json`: engines and mail.
- `backups` moves a repo's files aside for a rebuild, and back.

People edit these files, so a write keeps every key that it does not change, and a wrong value is
an error that names the file, the line and the key. They prove nothing: a Task is proven only by a
Delivery in the store. Whatever a cloned repo must not choose, such as its id or its confirmed
engine, is kept outside the repo.
"""
