"""YuniKorn's queue configuration."""
