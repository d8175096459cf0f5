"""A `linx.domain.report.Report` in the three forms that a person reads.

`text` renders plain text. `page` renders one self-contained HTML page from the Jinja2 macros in
`parts.html` and the styles in `parts.css`, which it also lends to `linx web`. `markdown` renders
the latest night for a pull request or a message. `phrases` has what they all say, so they agree.
"""
