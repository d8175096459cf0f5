"""The Forge port for GitHub, and for Gitea and Forgejo.

Gitea's API follows GitHub's, so most of the work is shared.

- `api` makes the requests: the token, ETags, pages, redirects and errors. It alone decides where
  the token may go.
- `rest` has what both forges do alike, and names what each must add.
- `github` and `gitea` add it: drafts, reviews, write access and CI.
- `connector` picks between them, and asks `gh` and `ssh` what the user has set up.
- `issue_files` keeps an issue as a doc for the loop.
"""
