"""Starts holdgate and the servers behind it, all on loopback, and reads what they counted."""
