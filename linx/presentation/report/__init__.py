"""A `linx.domain.report.Report` in the two forms that a person reads.

`text` renders plain text. `page` renders one self-contained HTML page from the Jinja2 template
`page.html` and the style sheet `page.css`. `phrases` has what both say, so that they agree.
"""
