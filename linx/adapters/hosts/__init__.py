"""The `helloloop` plugin for Codex, Claude Code and Gemini CLI, which are called its hosts.

`layouts` says, for each host, which files the plugin consists of and which entries register it in
the host's own settings. `skill.md` is the text that tells the host how to call the loop.

`entries` adds and removes such an entry in JSON or TOML. It edits the text, with `json_text` for
JSON, so that uninstalling leaves the host's file byte for byte as it was.

`plugins.LocalHostPlugins` installs and uninstalls. It works out all edits in memory before it
makes the first, and leaves a receipt of what it created, which is all that it later removes.
"""
