"""Bundled cases, generators and trace converters."""
