"""The use cases, written against the ports.

Three files each hold one flow from top to bottom:

    a turn        session/turn.py
    an approval   approval/path.py
    a Task        delivery/path.py

Around a Session: `agent` is the built-in agent, `backends` finds the others, `models` and
`providers` choose who answers and who pays, and `conversation` is what a screen drives.
`sandbox` tries whether Sessions and runs can be confined, and says what that covers.

Around a Task: `loop` and `symphony` each make Tasks and hand them to `delivery`. `setup` finds the
repo, the docs and the engine first. `forges` finds a repo's token, and `cluster` runs Tasks on
other machines.

Around the store: `account` logs in, and `sync` keeps a Solid Pod in step. `doctor` checks it all.
"""
