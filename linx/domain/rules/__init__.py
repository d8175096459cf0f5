"""What a request would do, and who may allow it.

The Inspector takes a Request apart into `acts.Acts`: single commands, paths and URLs. The approval
path then puts its questions to these modules, which are all pure:

- `rules`: does one of the user's allow or deny rules match? `globs` does the matching.
- `boundary`: may an unattended worker do this without asking?
- `modes`: does the mode `edits` allow this, or `plan` refuse it?
- `risk`: must a person decide, or may the Secretary?
- `judging`: what is the Secretary's model told, and which of its replies count?

Three modules hold what is known of common programs: `programs` their options and the commands that
they wrap, `flags` the spellings of their flags, and `effects` what they do, and to which files.

Text that is known only when a command runs is marked `acts.UNKNOWN`. Such doubt never helps a
request: an allow rule must surely match, while a deny rule that might match leaves it to a person.
"""
