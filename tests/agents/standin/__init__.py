"""A scripted model behind all six upstream forms, which refuses what the real services refuse."""
