"""The one Session: any agent at work on a Thread, for chat, a backend or a worker.

`turn.py` is the file to read. It runs one turn from top to bottom: store the prompt, start the
agent, let it work, store the reply, and report how the turn ended.

`Sessions` (`sessions.py`) opens, resumes and finds Sessions. A `Session` (`session.py`) is the
public face of five parts:

    TurnRunner     turn.py          runs one turn at a time, and stops one that has stalled
    SessionHost    host.py          starts the agent, and is what the agent calls back: with events,
                                    and with requests, which go on to `services/approval`
    SteerInbox     steering.py      holds messages for the running turn until the agent has them
    EventStream    event_stream.py  merges and masks events, journals them, and then shows them
    SessionWriter  writer.py        stores the record and the Messages, in step with the journal

The agent itself is behind `ports/agent.py`, and is the built-in agent or an ACP backend. The host
holds it, and `Session.switch_agent` puts another in its place.

An event is in the journal before anyone sees it, and the reply reaches the store when its turn
ends. After a crash, CrashRecovery (`writer.py`) brings the store up to the journal.

`changes.py` is a turn's link to the files: it has `checkpoints.py` log what the turn changes, for
`undo.py`, and tells the agent of undos and of the person's own commands (`shell.py`).

`threads.py` is the SDK's chat: it opens a Session without tools for each message.
"""
