"""The `helloloop` plugin for Codex, Claude Code and Gemini CLI, which are called its hosts.

`plugins.LAYOUTS` says, for each host, which files the plugin consists of and which entries register
it in the host's own settings. `skill.md` is the text that tells the host how to call the loop.

`plugins.LocalHostPlugins` installs and uninstalls. It works out all edits in memory before it
makes the first, and leaves a receipt of what it created, which is all that it later removes.

`entries` adds and removes one entry in JSON or TOML. It edits the text, so that uninstalling leaves
the host's file byte for byte as it was.
"""
