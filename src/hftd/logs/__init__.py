"""Users' files, however they were saved, as typed columns and episodes. Cells are parsed here."""
