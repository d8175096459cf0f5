"""This machine's files, processes and network, for the wiring and for the other adapters.

Files: `files` reads them within a limit and replaces them atomically, with errors that say what to
do. `config` is the one reader of settings files. `folders` lists and edits the user's own files,
`attachments` reads those sent with a prompt, `images` shrinks an image to fit, and
`symphony_files` copies out Symphony's records. `log` is linx's own log. `untrusted` guards the use
of a folder in which an agent may have left programs, links or pipes. `queues` keeps the messages
that wait during a turn.

Processes: `children` starts agents and commands, and ends each with all its descendants, also
after linx itself was killed. Its ProcessRunner runs a command to its end.

Network: `network` reads the proxy and certificate settings, which `http` and `smtp` use.
`chunked` makes a streamed body cheaper for httpx to read.

`clock` is the time, `editor` serves the full screen's input line, and `machine` has the checks of
`linx doctor`. `web_lock` tells whether `linx web` is running, and `web_access` keeps who may sign
in to it.
"""
