"""What Apache YuniKorn would evict, beside the provably smallest legal set of victims."""
