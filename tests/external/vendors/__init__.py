"""A strict stand-in for the vendors' APIs, for tests of translation."""
