"""YuniKorn's choice of victims, faults included. One module for each stage."""
