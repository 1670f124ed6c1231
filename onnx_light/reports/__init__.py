"""Reports and comparisons in every format. Each format is a pure function of its record.

What is for people (text, Markdown, HTML, a workbook's first sheet) draws `answer` and the sections
of `outline`, so all say the same. What is for spreadsheets writes the typed rows of a `grid`.
"""
