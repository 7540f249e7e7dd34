//! A mock LLM provider and synthetic traffic for holdgate.
