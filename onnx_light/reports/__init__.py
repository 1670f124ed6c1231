"""Reports and comparisons in every format. Each format is a pure function of its record.

Formats for people (text, Markdown, HTML) draw the sections of `outline`, so they say the same.
Formats for spreadsheets (CSV, XLSX) write the rows of `columns`.
"""
