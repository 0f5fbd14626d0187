"""Users' files, however they were saved, as typed columns and episodes.

`formats` turns a file into a `Sheet`, `cells` parses its columns, and the rest makes sites' logs.
"""
