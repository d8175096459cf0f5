"""The values between a repo's docs and a confirmed plan.

`discovery` says which repo and docs were found and why, `docs` holds the docs as the analysis gets
them, and `plan` is what the analysis found and the user confirms. `settings` is the user's own
choice of engine and mail. Tasks and their proof are in `domain/delivery`.
"""
