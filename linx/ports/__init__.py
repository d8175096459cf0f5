"""What the services need from the world, as protocols, with the promises that adapters keep.

Services import these and never an adapter. `wiring` chooses the adapters, and the tests in
`tests/contract` hold each one to its promises. Most modules here are released import paths.

- A Session: `agent`, `session`, `journal`, `inspector` and `checkpoints`.
- Models and backends: `model`, `acp` and `peer`.
- Records and the login: `pod`, `remote` and `identity`.
- The loop: `tree` (snapshots and worktrees), `checks`, `loop_files`, `loop_settings`, `backups`,
  `dependencies`, `detached`, `hosts` and `notifier`.
- Issues, pull requests and CI: `forge` and `git_clone`.
- Other machines: `cluster` and `mirror`.
- Where agents and checks act, confined or not: `environment`.
- Who may open the web page: `web_access`.
- The machine: `clock`, `commands`, `folders`, `text_files`, `editor` and `log`. `desk` is only
  the import path that `editor` had in 0.1.0.
"""
