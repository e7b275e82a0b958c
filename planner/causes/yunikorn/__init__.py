"""Finds the step at fault by running YuniKorn's stages again, and following the best plan through them."""
