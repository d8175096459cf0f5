"""The Environment port: `machine` is the plain machine, and `sandbox` confines with bubblewrap.

Start at `sandbox.Sandbox.spawn`. Each program gets a bubblewrap of its own, so that nothing it
starts outlives it. The programs of one Sandbox share a temp folder and a network with only
loopback. These parts serve it:

- `mounts` decides what a program sees and may write. `toolchains` finds what of the hidden home
  the programs on PATH need, and `git` what git needs.
- `registries` finds the package registries that the user's tools are set to, and makes copies of
  those settings without tokens.
- `protection` keeps what git, linx or an agent would later run unconfined from being changed.
  `hooks` finds what git would run, and `survey` the inner repositories and the links.
- `network` makes the private network, and listens in it from outside.
- `proxy` answers there: it lets listed hosts through, and asks about others. `inbound` is its
  connection with the program and `outbound` that with the host. `gateway` adds a provider's key.
- `scratch` is a sandbox's own folder, by which the next linx clears up after a killed one.
- `explain` tells, from a program's errors, what the sandbox blocked.
- `files` runs the built-in agent's file tools inside, so the kernel holds them to the same mounts.

`srt` is the same policy and proxy on macOS, where less can be enforced.

`inside/` has the two small programs that run in the sandbox on linx's behalf.
"""
