"""What a user asks for, with one file or folder for each verb."""
