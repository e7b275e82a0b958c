"""The smallest changes that unblock a question."""
