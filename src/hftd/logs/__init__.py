"""Users' episode logs: read however they were saved, checked, and turned into transitions."""
